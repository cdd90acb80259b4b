BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0013');
CREATE TABLE bans (
	id INTEGER NOT NULL, 
	family_key TEXT NOT NULL, 
	target_key TEXT NOT NULL, 
	config JSON NOT NULL, 
	detail TEXT NOT NULL, 
	run_id INTEGER NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_bans PRIMARY KEY (id), 
	CONSTRAINT fk_bans_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "bans" VALUES(1,'rms_norm fp16 Mx512','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','y differs (on 64x512)',4,'2027-01-02 12:00:21.768625');
CREATE TABLE champion_events (
	id INTEGER NOT NULL, 
	champion_id INTEGER NOT NULL, 
	run_id INTEGER, 
	kind TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	config JSON NOT NULL, 
	default_config JSON NOT NULL, 
	time_us DOUBLE NOT NULL, 
	default_time_us DOUBLE, 
	vendor_time_us DOUBLE, 
	host_time_us DOUBLE, 
	vendor_host_time_us DOUBLE, 
	min_bytes BIGINT, 
	samples_us JSON NOT NULL, 
	verdict JSON NOT NULL, 
	pipe_utilisation JSON, note TEXT, method TEXT, min_rows BIGINT DEFAULT 0 NOT NULL, max_rows BIGINT DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_champion_events PRIMARY KEY (id), 
	CONSTRAINT fk_champion_events_champion_id FOREIGN KEY(champion_id) REFERENCES champions (id), 
	CONSTRAINT fk_champion_events_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "champion_events" VALUES(1,1,1,'promoted','2027-01-02 12:00:21.749646','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',NULL,'op',1,1000000000);
INSERT INTO "champion_events" VALUES(2,1,2,'promoted','2027-01-02 12:00:21.755967','{"variant":"whole_row","BT":8,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.33333333333333314829e-01,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',NULL,'op',1,1000000000);
INSERT INTO "champion_events" VALUES(3,1,1,'rolled_back','2027-01-02 12:00:21.759962','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}','slower inside the model','op',1,1000000000);
INSERT INTO "champion_events" VALUES(4,2,3,'promoted','2027-01-02 12:00:21.764952','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL,'op',1,1000000000);
INSERT INTO "champion_events" VALUES(5,2,3,'retired','2027-01-02 12:00:21.769800','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,'run 4, on 64x512: wrong_output: y differs','op',1,1000000000);
INSERT INTO "champion_events" VALUES(6,3,5,'promoted','2027-01-02 12:00:21.773719','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL,'op',1,1000000000);
INSERT INTO "champion_events" VALUES(7,4,6,'promoted','2027-01-02 12:00:21.777181','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL,NULL,1,1000000000);
INSERT INTO "champion_events" VALUES(8,5,7,'promoted','2027-01-02 12:00:21.780757','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL,NULL,1,1000000000);
INSERT INTO "champion_events" VALUES(9,6,9,'promoted','2027-01-02 12:00:27.713919','{"BT":4}','{"BT":1}',4.18,8.22,NULL,NULL,NULL,131072,'{"champion":[4.18],"default":[8.22]}','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}',NULL,NULL,NULL,128,512);
INSERT INTO "champion_events" VALUES(10,7,10,'promoted','2027-01-02 12:00:27.958080','{"BT":4}','{"BT":1}',4.18,8.22,NULL,NULL,NULL,131072,'{"champion":[4.18],"default":[8.22]}','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}',NULL,NULL,NULL,128,256);
INSERT INTO "champion_events" VALUES(11,6,11,'pinned','2027-01-02 12:00:32.951114','{"BT":2}','{"BT":1}',5.17,8.22,NULL,NULL,NULL,131072,'{"champion":[5.17],"default":[8.22]}','{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}',NULL,NULL,NULL,147,256);
INSERT INTO "champion_events" VALUES(12,6,9,'rolled_back','2027-01-02 12:00:34.045665','{"BT":4}','{"BT":1}',4.18,8.22,NULL,NULL,NULL,131072,'{"champion":[4.18],"default":[8.22]}','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}',NULL,'slower inside the model',NULL,128,512);
CREATE TABLE champion_removals (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	CONSTRAINT pk_champion_removals PRIMARY KEY (chip)
);
INSERT INTO "champion_removals" VALUES('Ascend910_9382',12);
CREATE TABLE champions (
	id INTEGER NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	target_key TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	triton TEXT NOT NULL, 
	cann TEXT, 
	compiler TEXT, 
	kernel_hash TEXT NOT NULL, 
	source TEXT NOT NULL, 
	family_key TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	run_id INTEGER, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	config JSON NOT NULL, 
	default_config JSON NOT NULL, 
	time_us DOUBLE NOT NULL, 
	default_time_us DOUBLE, 
	vendor_time_us DOUBLE, 
	host_time_us DOUBLE, 
	vendor_host_time_us DOUBLE, 
	min_bytes BIGINT, 
	samples_us JSON NOT NULL, 
	verdict JSON NOT NULL, 
	pipe_utilisation JSON, pinned BOOLEAN DEFAULT 0 NOT NULL, retired BOOLEAN DEFAULT 0 NOT NULL, method TEXT, min_rows BIGINT DEFAULT 0 NOT NULL, max_rows BIGINT DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_champions PRIMARY KEY (id), 
	CONSTRAINT fk_champions_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "champions" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx256',3,1,'2027-01-02 12:00:21.749646','2027-01-02 12:00:21.759962','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',1,0,'op',1,1000000000);
INSERT INTO "champions" VALUES(2,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx512',5,3,'2027-01-02 12:00:21.764952','2027-01-02 12:00:21.769800','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,1,'op',1,1000000000);
INSERT INTO "champions" VALUES(3,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx1024',6,5,'2027-01-02 12:00:21.773719','2027-01-02 12:00:21.773719','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0,'op',1,1000000000);
INSERT INTO "champions" VALUES(4,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]','Ascend910_9382','3.2.0',NULL,NULL,'0123456789abcdef','estimate','rms_norm fp16 Mx1024',7,6,'2027-01-02 12:00:21.777181','2027-01-02 12:00:21.777181','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0,NULL,1,1000000000);
INSERT INTO "champions" VALUES(5,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]','NVIDIA H100','3.2.0',NULL,NULL,'0123456789abcdef','cuda','rms_norm fp16 Mx1024',1,7,'2027-01-02 12:00:21.780757','2027-01-02 12:00:21.780757','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0,NULL,1,1000000000);
INSERT INTO "champions" VALUES(6,'scale fp32 256x128','scale','fp32',256,128,'{}','["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]','Ascend910_9382','3.2.0',NULL,'ascendnpu-ir 1.2.0','52f6d3a239726546','estimate','scale fp32 Mx128',11,9,'2027-01-02 12:00:27.713919','2027-01-02 12:00:34.045665','{"BT":4}','{"BT":1}',4.18,8.22,NULL,NULL,NULL,131072,'{"champion":[4.18],"default":[8.22]}','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}',NULL,1,0,NULL,128,512);
INSERT INTO "champions" VALUES(7,'shift fp32 256x128','shift','fp32',256,128,'{}','["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "1ac3e0064d970cb4"]','Ascend910_9382','3.2.0',NULL,'ascendnpu-ir 1.2.0','1ac3e0064d970cb4','estimate','shift fp32 Mx128',9,10,'2027-01-02 12:00:27.958080','2027-01-02 12:00:27.958080','{"BT":4}','{"BT":1}',4.18,8.22,NULL,NULL,NULL,131072,'{"champion":[4.18],"default":[8.22]}','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}',NULL,0,0,NULL,128,256);
CREATE TABLE chip_revisions (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	CONSTRAINT pk_chip_revisions PRIMARY KEY (chip)
);
INSERT INTO "chip_revisions" VALUES('Ascend910_9382',12,'2027-01-02 12:00:34.180374');
INSERT INTO "chip_revisions" VALUES('NVIDIA H100',1,'2027-01-02 12:00:21.780399');
CREATE TABLE config_failures (
	id INTEGER NOT NULL, 
	chip TEXT NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	config_hash TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	reports BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	config JSON NOT NULL, 
	first_seen_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_config_failures PRIMARY KEY (id)
);
INSERT INTO "config_failures" VALUES(1,'Ascend910_9382','rms_norm fp16 64x1024','rms_norm','fp16','8cc37d509582a4c744eff9e3383c6cee04d7377196981fc1a1c853780dbfb2fd','does not compile',64,1024,1,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','2027-01-02 12:00:21.783595','2027-01-02 12:00:21.783595');
CREATE TABLE demand (
	id INTEGER NOT NULL, 
	chip TEXT NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	calls BIGINT NOT NULL, 
	profiled_calls BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	profiled_us DOUBLE NOT NULL, 
	nominal_us DOUBLE NOT NULL, 
	first_seen_at DATETIME NOT NULL, 
	last_seen_at DATETIME NOT NULL, model TEXT, triton TEXT, cann TEXT, compiler TEXT, kernel_hash TEXT, ran TEXT, why TEXT, origin_key TEXT DEFAULT '' NOT NULL, log_weight DOUBLE DEFAULT '0' NOT NULL, 
	CONSTRAINT pk_demand PRIMARY KEY (id)
);
INSERT INTO "demand" VALUES(1,'Ascend910_9382','rms_norm fp16 64x1024','rms_norm','fp16',64,1024,1099511627776,0,'{}',0.0,2.262144,'2027-01-02 12:00:21.785153','2027-01-02 12:00:21.785153',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',7243.56141103024);
INSERT INTO "demand" VALUES(2,'Ascend910_9382','softmax fp32 8x128','softmax','fp32',8,128,9,9,'{}',81.5,2.008192,'2027-01-02 12:00:21.788374','2027-01-02 12:00:21.788374',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',7.21803274839839286878e+03);
INSERT INTO "demand" VALUES(3,'Ascend910_9382','scale fp32 256x128','scale','fp32',256,128,7,0,'{}',0.0,2.262144,'2027-01-02 12:00:34.173885','2027-01-02 12:00:34.173885','a-model',NULL,NULL,NULL,NULL,'estimate',NULL,'4700c8c5ee042043cca5747d69e1e353',7.21778148364708067689e+03);
CREATE TABLE demand_imports (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_imports PRIMARY KEY (id)
);
INSERT INTO "demand_imports" VALUES(1,'digest','Ascend910_9382','op_summary.csv','2027-01-02 12:00:21.787591');
CREATE TABLE demand_senders (
	sender TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_senders PRIMARY KEY (sender)
);
INSERT INTO "demand_senders" VALUES('a-sender',1,'2027-01-02 12:00:34.170468');
CREATE TABLE expiry_starts (
	chip TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	CONSTRAINT pk_expiry_starts PRIMARY KEY (chip)
);
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	chip TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	merge_key TEXT NOT NULL, 
	status TEXT NOT NULL, 
	toolchain JSON NOT NULL, 
	workload_key TEXT, 
	op TEXT, 
	dtype TEXT, 
	error TEXT, 
	row_count BIGINT, 
	width BIGINT, 
	attrs JSON, 
	progress JSON, 
	result JSON, 
	nightly_id INTEGER, 
	worker_id INTEGER, 
	trials INTEGER NOT NULL, 
	submissions INTEGER NOT NULL, 
	attempts INTEGER NOT NULL, 
	failures INTEGER NOT NULL, 
	time_budget DOUBLE, 
	fresh BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	not_before DATETIME, 
	started_at DATETIME, 
	ended_at DATETIME, method TEXT, broken_worker_id INTEGER REFERENCES workers (id), min_rows BIGINT, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id), 
	CONSTRAINT fk_jobs_worker_id FOREIGN KEY(worker_id) REFERENCES workers (id)
);
INSERT INTO "jobs" VALUES(1,'Ascend910_9382','msprof','64f26880daa72a3b6a362eed1b239c53be444c354c3aeac6e7ede4a865440d93','succeeded','{"cann":"9.0.0"}','rms_norm fp16 64x1024','rms_norm','fp16',NULL,64,1024,'{}',NULL,'{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000}',NULL,1,30,1,1,0,600.0,0,'2027-01-02 12:00:22.032179',NULL,'2027-01-02 12:00:22.033239','2027-01-02 12:00:22.033942',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(2,'Ascend910_9382','offline','f24b235a1ee58f8e72e88f90b77a87b0fb759f27fc992fbbce6c16f28e591496','waiting','{}','scale fp32 1024x128','scale','fp32',NULL,1024,128,'{}',NULL,NULL,NULL,NULL,3,1,0,0,NULL,0,'2027-01-02 12:00:34.179630',NULL,NULL,NULL,NULL,NULL,600);
CREATE TABLE nightly_runs (
	id INTEGER NOT NULL, 
	chip TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	source TEXT NOT NULL, 
	status TEXT NOT NULL, 
	toolchain JSON NOT NULL, 
	budget_seconds DOUBLE NOT NULL, 
	step_seconds DOUBLE NOT NULL, 
	used_seconds DOUBLE NOT NULL, 
	trials INTEGER NOT NULL, 
	error TEXT, 
	webhook TEXT, 
	report JSON, 
	started_at DATETIME NOT NULL, 
	scheduled_for DATETIME, 
	ended_at DATETIME, worker_id INTEGER REFERENCES workers (id), 
	CONSTRAINT pk_nightly_runs PRIMARY KEY (id)
);
INSERT INTO "nightly_runs" VALUES(1,'Ascend910_9382','msprof','msprof','finished','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',7200.0,900.0,60.0,30,NULL,'delivered','{"version":1,"id":1,"chip":"Ascend910_9382","backend":"msprof","source":"msprof","toolchain":{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"},"methods":["op"],"status":"finished","error":null,"exit_status":3,"text":"Nightly run 1 on Ascend910_9382 (msprof op) finished: 0 timed again, 1 tuned, 0 failed, 1 deferred. Open regressions: 1.","started_at":"2027-01-02T12:00:21.790225+00:00","budget_seconds":7200.0,"used_seconds":60.0,"counts":{"retime":{"done":0,"failed":0,"skipped":0,"deferred":0},"regression":{"done":1,"failed":0,"skipped":0,"deferred":0},"changed":{"done":0,"failed":0,"skipped":0,"deferred":0},"unfinished":{"done":0,"failed":0,"skipped":0,"deferred":0},"demand":{"done":0,"failed":0,"skipped":0,"deferred":0},"suite":{"done":0,"failed":0,"skipped":0,"deferred":1}},"regressions":[{"workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"id":1,"source":"msprof","champion_id":3,"nightly_id":1,"baseline_us":10.0,"time_us":12.0,"latest_us":12.0,"slowdown":0.19999999999999996,"margin":0.03,"change":"CANN 8.5.0 -> 9.0.0, compiler none -> bishengir 1.1.0","resolution":null,"method":"op","chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2027-01-02T12:00:21.793391+00:00","tuned_at":null,"closed_at":null},{"workload":"rms_norm fp16 64x256","op":"rms_norm","dtype":"fp16","shape":[64,256],"attrs":{},"id":2,"source":"msprof","champion_id":1,"nightly_id":1,"baseline_us":10.0,"time_us":11.0,"latest_us":11.5,"slowdown":0.10000000000000009,"margin":0.03,"change":null,"resolution":"accepted","method":"op","chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2027-01-02T12:00:21.794766+00:00","tuned_at":"2027-01-02T12:00:21.796569+00:00","closed_at":"2027-01-02T12:00:21.797179+00:00"}],"tuned":[{"reason":"regression","workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"other_rows":[],"detail":"","status":"done","result":{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000,"raced":true},"error":null,"seconds":60.0}],"other_toolchains":[],"left_out":[],"problems":[]}','2027-01-02 12:00:21.790225',NULL,'2027-01-02 12:00:22.025832',NULL);
CREATE TABLE nightly_steps (
	id INTEGER NOT NULL, 
	nightly_id INTEGER NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	status TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	stage INTEGER NOT NULL, 
	job_id INTEGER, 
	seconds DOUBLE NOT NULL, 
	result JSON, 
	error TEXT, 
	started_at DATETIME, worker_id INTEGER REFERENCES workers (id), broken_worker_id INTEGER REFERENCES workers (id), failures INTEGER DEFAULT '0' NOT NULL, other_rows JSON, 
	CONSTRAINT pk_nightly_steps PRIMARY KEY (id), 
	CONSTRAINT fk_nightly_steps_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id), 
	CONSTRAINT fk_nightly_steps_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "nightly_steps" VALUES(1,1,'rms_norm fp16 64x1024','rms_norm','fp16','regression','','done',64,1024,'{}',0,NULL,60.0,'{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","method":"op","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":1,"max_rows":1000000000,"raced":true}',NULL,'2027-01-02 12:00:21.800056',NULL,NULL,0,NULL);
INSERT INTO "nightly_steps" VALUES(2,1,'softmax fp32 8x128','softmax','fp32','suite','','deferred',8,128,'{}',1,NULL,0.0,NULL,NULL,NULL,NULL,NULL,0,NULL);
CREATE TABLE recorded_calls (
	id INTEGER NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	description TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_recorded_calls PRIMARY KEY (id)
);
INSERT INTO "recorded_calls" VALUES(1,'scale fp32 256x128','scale','fp32',256,128,'{}','{"arguments":{"x":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":0,"offset":0,"row_axes":1}},"any_rows":true}','2027-01-02 12:00:25.084956');
INSERT INTO "recorded_calls" VALUES(2,'shift fp32 256x128','shift','fp32',256,128,'{}','{"arguments":{"X":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":0,"offset":0},"Y":{"tensor":"fp32","shape":[256,128],"strides":[128,1],"storage":1,"offset":0},"M":256,"N":128,"grid":{"dict":{"BT=1":{"tuple":[256]},"BT=4":{"tuple":[64]}}}},"any_rows":false}','2027-01-02 12:00:25.085983');
CREATE TABLE regressions (
	id INTEGER NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	source TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	config JSON NOT NULL, 
	baseline_target JSON NOT NULL, 
	target JSON NOT NULL, 
	champion_id INTEGER NOT NULL, 
	nightly_id INTEGER, 
	baseline_us DOUBLE NOT NULL, 
	margin DOUBLE NOT NULL, 
	time_us DOUBLE NOT NULL, 
	latest_us DOUBLE NOT NULL, 
	resolution TEXT, 
	opened_at DATETIME NOT NULL, 
	tuned_at DATETIME, 
	closed_at DATETIME, method TEXT, latest_config JSON, unjudged INTEGER DEFAULT '0' NOT NULL, 
	CONSTRAINT pk_regressions PRIMARY KEY (id), 
	CONSTRAINT fk_regressions_champion_id FOREIGN KEY(champion_id) REFERENCES champions (id), 
	CONSTRAINT fk_regressions_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id)
);
INSERT INTO "regressions" VALUES(1,'rms_norm fp16 64x1024','rms_norm','fp16','Ascend910_9382','msprof',64,1024,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"}',3,1,10.0,0.03,12.0,12.0,NULL,'2027-01-02 12:00:21.793391',NULL,NULL,'op',NULL,0);
INSERT INTO "regressions" VALUES(2,'rms_norm fp16 64x256','rms_norm','fp16','Ascend910_9382','msprof',64,256,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}',1,1,10.0,0.03,11.0,11.5,'accepted','2027-01-02 12:00:21.794766','2027-01-02 12:00:21.796569','2027-01-02 12:00:21.797179','op','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',0);
CREATE TABLE runs (
	id INTEGER NOT NULL, 
	workload_key TEXT NOT NULL, 
	op TEXT NOT NULL, 
	dtype TEXT NOT NULL, 
	row_count BIGINT NOT NULL, 
	width BIGINT NOT NULL, 
	attrs JSON NOT NULL, 
	target_key TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	triton TEXT NOT NULL, 
	cann TEXT, 
	compiler TEXT, 
	kernel_hash TEXT NOT NULL, 
	source TEXT NOT NULL, 
	status TEXT NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	budget BIGINT NOT NULL, 
	trial_count BIGINT NOT NULL, 
	start_revision BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	alive_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	versions JSON NOT NULL, 
	counts JSON, 
	error TEXT, method TEXT, fresh BOOLEAN DEFAULT 0 NOT NULL, worker_id INTEGER, 
	CONSTRAINT pk_runs PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',21348,30,3,0,'2027-01-02 12:00:21.744511','2027-01-02 12:00:21.752940','2027-01-02 12:00:21.752897','{"triton-ascend":"3.2.0"}','{"candidates":3,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}',NULL,'op',0,NULL);
INSERT INTO "runs" VALUES(2,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',21348,30,0,1,'2027-01-02 12:00:21.753989','2027-01-02 12:00:21.757204','2027-01-02 12:00:21.757170','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL,'op',0,NULL);
INSERT INTO "runs" VALUES(3,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',21348,30,0,3,'2027-01-02 12:00:21.763156','2027-01-02 12:00:21.766135','2027-01-02 12:00:21.766102','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL,'op',0,NULL);
INSERT INTO "runs" VALUES(4,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','failed','example',21348,30,1,4,'2027-01-02 12:00:21.766752','2027-01-02 12:00:21.771098','2027-01-02 12:00:21.771061','{"triton-ascend":"3.2.0"}','{"candidates":1,"collapsed":0,"rejected_by_screen":0,"failed":1,"measured":0}','no config is usable','op',0,NULL);
INSERT INTO "runs" VALUES(5,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',21348,30,0,5,'2027-01-02 12:00:21.771783','2027-01-02 12:00:21.774914','2027-01-02 12:00:21.774881','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL,'op',0,NULL);
INSERT INTO "runs" VALUES(6,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]','Ascend910_9382','3.2.0',NULL,NULL,'0123456789abcdef','estimate','finished','example',21348,30,0,6,'2027-01-02 12:00:21.775566','2027-01-02 12:00:21.778422','2027-01-02 12:00:21.778388','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(7,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]','NVIDIA H100','3.2.0',NULL,NULL,'0123456789abcdef','cuda','finished','example',21348,30,0,0,'2027-01-02 12:00:21.779102','2027-01-02 12:00:21.781914','2027-01-02 12:00:21.781883','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(8,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910_9382", "3.2.0", "9.0.0", "bishengir 1.1.0", "0123456789abcdef"]','Ascend910_9382','3.2.0','9.0.0','bishengir 1.1.0','0123456789abcdef','msprof','running','example',21348,30,0,7,'2027-01-02 12:00:21.782612','2027-01-02 12:00:21.782612',NULL,'{"triton-ascend":"3.2.0"}',NULL,NULL,'op',0,NULL);
INSERT INTO "runs" VALUES(9,'scale fp32 256x128','scale','fp32',256,128,'{}','["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]','Ascend910_9382','3.2.0',NULL,'ascendnpu-ir 1.2.0','52f6d3a239726546','estimate','finished','example',21487,30,5,7,'2027-01-02 12:00:26.101398','2027-01-02 12:00:27.718456','2027-01-02 12:00:27.718415','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":3,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":3}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(10,'shift fp32 256x128','shift','fp32',256,128,'{}','["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "1ac3e0064d970cb4"]','Ascend910_9382','3.2.0',NULL,'ascendnpu-ir 1.2.0','1ac3e0064d970cb4','estimate','finished','example',21487,30,4,8,'2027-01-02 12:00:27.729497','2027-01-02 12:00:27.960098','2027-01-02 12:00:27.960066','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":2,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(11,'scale fp32 256x128','scale','fp32',256,128,'{}','["Ascend910_9382", "3.2.0", null, "ascendnpu-ir 1.2.0", "52f6d3a239726546"]','Ascend910_9382','3.2.0',NULL,'ascendnpu-ir 1.2.0','52f6d3a239726546','estimate','finished','example',21545,2,2,9,'2027-01-02 12:00:30.732474','2027-01-02 12:00:32.939216','2027-01-02 12:00:32.939144','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":2,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}',NULL,NULL,0,NULL);
CREATE TABLE trials (
	id INTEGER NOT NULL, 
	run_id INTEGER NOT NULL, 
	phase TEXT NOT NULL, 
	time_us DOUBLE, 
	cause TEXT, 
	detail TEXT, 
	config JSON NOT NULL, 
	samples_us JSON NOT NULL, 
	verdict JSON NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_trials PRIMARY KEY (id), 
	CONSTRAINT fk_trials_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "trials" VALUES(1,1,'search',15.0,NULL,NULL,'{"variant":"whole_row","BT":2,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[14.85,15.0,15.3]','{"rejection":null,"ub_bytes":16384,"multibuffer":true,"scalar_fallback":false,"code_hash":"code2"}','2027-01-02 12:00:21.746114');
INSERT INTO "trials" VALUES(2,1,'search',NULL,'ub_overflow','needs 524288 bytes of UB','{"variant":"whole_row","BT":64,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[]','{"rejection":{"cause":"ub_overflow","detail":"needs 524288 bytes of UB"},"ub_bytes":524288,"multibuffer":null,"scalar_fallback":null,"code_hash":null}','2027-01-02 12:00:21.746114');
INSERT INTO "trials" VALUES(3,1,'race',10.0,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[9.9,10.0,10.2]','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','2027-01-02 12:00:21.746114');
INSERT INTO "trials" VALUES(4,4,'search',NULL,'wrong_output','y differs','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[]','{"rejection":{"cause":"wrong_output","detail":"y differs"},"ub_bytes":32768,"multibuffer":null,"scalar_fallback":null,"code_hash":null}','2027-01-02 12:00:21.767545');
INSERT INTO "trials" VALUES(5,9,'search',4.18,NULL,NULL,'{"BT":4}','[4.18]','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}','2027-01-02 12:00:27.296379');
INSERT INTO "trials" VALUES(6,9,'search',5.17,NULL,NULL,'{"BT":2}','[5.17]','{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}','2027-01-02 12:00:27.299692');
INSERT INTO "trials" VALUES(7,9,'search',8.22,NULL,NULL,'{"BT":1}','[8.22]','{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}','2027-01-02 12:00:27.302120');
INSERT INTO "trials" VALUES(8,9,'race',8.22,NULL,NULL,'{"BT":1}','[8.22]','{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}','2027-01-02 12:00:27.308420');
INSERT INTO "trials" VALUES(9,9,'race',4.18,NULL,NULL,'{"BT":4}','[4.18]','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"1d8a116c424221c2"}','2027-01-02 12:00:27.308420');
INSERT INTO "trials" VALUES(10,10,'search',4.18,NULL,NULL,'{"BT":4}','[4.18]','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}','2027-01-02 12:00:27.946196');
INSERT INTO "trials" VALUES(11,10,'search',8.22,NULL,NULL,'{"BT":1}','[8.22]','{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"a51aa7fe126fe202"}','2027-01-02 12:00:27.949443');
INSERT INTO "trials" VALUES(12,10,'race',8.22,NULL,NULL,'{"BT":1}','[8.22]','{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"a51aa7fe126fe202"}','2027-01-02 12:00:27.955770');
INSERT INTO "trials" VALUES(13,10,'race',4.18,NULL,NULL,'{"BT":4}','[4.18]','{"rejection":null,"ub_bytes":2048,"multibuffer":false,"scalar_fallback":false,"code_hash":"11dfde93d77f3a42"}','2027-01-02 12:00:27.955770');
INSERT INTO "trials" VALUES(14,11,'race',5.17,NULL,NULL,'{"BT":2}','[5.17]','{"rejection":null,"ub_bytes":1024,"multibuffer":false,"scalar_fallback":false,"code_hash":"204063b8bb2331be"}','2027-01-02 12:00:32.935898');
INSERT INTO "trials" VALUES(15,11,'race',8.22,NULL,NULL,'{"BT":1}','[8.22]','{"rejection":null,"ub_bytes":512,"multibuffer":false,"scalar_fallback":false,"code_hash":"31f37af1ed1fb19d"}','2027-01-02 12:00:32.935898');
CREATE TABLE workers (
	id INTEGER NOT NULL, 
	chip TEXT NOT NULL, 
	backend TEXT NOT NULL, 
	source TEXT NOT NULL, 
	host TEXT NOT NULL, 
	state TEXT NOT NULL, 
	toolchain JSON NOT NULL, 
	pid INTEGER NOT NULL, 
	faults INTEGER NOT NULL, 
	device INTEGER, 
	schedule TEXT, 
	last_fault TEXT, 
	started_at DATETIME NOT NULL, 
	alive_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, in_pool BOOLEAN DEFAULT 1 NOT NULL, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES(1,'Ascend910_9382','msprof','msprof','example','ready','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',21348,0,0,'0 2 * * *',NULL,'2027-01-02 12:00:22.027837','2027-01-02 12:00:22.027837','2027-01-02 12:01:22.027837',1);
INSERT INTO "workers" VALUES(2,'Ascend910_9382','msprof','msprof','example','set_aside','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',21348,3,1,'0 2 * * *','msprof exited with status 1','2027-01-02 12:00:22.029081','2027-01-02 12:00:22.029081','2027-01-02 12:01:22.029081',1);
CREATE INDEX ix_runs_subject ON runs (workload_key, target_key, source, id);
CREATE INDEX ix_runs_chip ON runs (chip, id);
CREATE INDEX ix_runs_op ON runs (op, id);
CREATE INDEX ix_runs_status ON runs (status, id);
CREATE INDEX ix_trials_run ON trials (run_id, id);
CREATE UNIQUE INDEX uq_champions_subject ON champions (workload_key, target_key, source);
CREATE INDEX ix_champions_family ON champions (chip, family_key, row_count);
CREATE INDEX ix_champions_revision ON champions (chip, revision);
CREATE INDEX ix_champion_events_champion ON champion_events (champion_id, id);
CREATE INDEX ix_demand_imports_fingerprint ON demand_imports (fingerprint);
CREATE UNIQUE INDEX uq_config_failures_config ON config_failures (workload_key, chip, config_hash);
CREATE INDEX ix_workers_alive ON workers (alive_at);
CREATE UNIQUE INDEX uq_nightly_runs_schedule ON nightly_runs (chip, backend, scheduled_for);
CREATE INDEX ix_jobs_status ON jobs (status, id);
CREATE INDEX ix_jobs_merge ON jobs (merge_key, status);
CREATE INDEX ix_jobs_chip ON jobs (chip, id);
CREATE INDEX ix_jobs_nightly ON jobs (nightly_id);
CREATE INDEX ix_nightly_steps_order ON nightly_steps (nightly_id, status, stage, id);
CREATE INDEX ix_regressions_workload ON regressions (workload_key, chip, source);
CREATE INDEX ix_regressions_chip ON regressions (chip, closed_at);
CREATE INDEX ix_champions_op ON champions (op, chip, source, dtype, retired);
CREATE INDEX ix_bans_family ON bans (family_key, target_key);
CREATE UNIQUE INDEX uq_recorded_calls_workload ON recorded_calls (workload_key);
CREATE INDEX ix_recorded_calls_op ON recorded_calls (op, width);
CREATE UNIQUE INDEX uq_demand_origin ON demand (workload_key, chip, origin_key);
CREATE INDEX ix_demand_senders_last_seen_at ON demand_senders (last_seen_at);
CREATE INDEX ix_champions_run ON champions (run_id);
CREATE INDEX ix_champion_events_run ON champion_events (run_id);
CREATE INDEX ix_nightly_steps_job ON nightly_steps (job_id);
COMMIT;
