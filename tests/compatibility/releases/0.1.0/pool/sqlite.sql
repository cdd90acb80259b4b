BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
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
	pipe_utilisation JSON, note TEXT, 
	CONSTRAINT pk_champion_events PRIMARY KEY (id), 
	CONSTRAINT fk_champion_events_champion_id FOREIGN KEY(champion_id) REFERENCES champions (id), 
	CONSTRAINT fk_champion_events_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "champion_events" VALUES(1,1,1,'promoted','2026-12-26 08:45:37.166630','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',NULL);
INSERT INTO "champion_events" VALUES(2,1,2,'promoted','2026-12-26 08:45:37.189503','{"variant":"whole_row","BT":8,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.33333333333333314829e-01,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',NULL);
INSERT INTO "champion_events" VALUES(3,1,1,'rolled_back','2026-12-26 08:45:37.204887','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}','slower inside the model');
INSERT INTO "champion_events" VALUES(4,2,3,'promoted','2026-12-26 08:45:37.220311','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(5,2,3,'retired','2026-12-26 08:45:37.236880','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,'run 4, on 64x512: wrong_output: y differs');
INSERT INTO "champion_events" VALUES(6,3,5,'promoted','2026-12-26 08:45:37.249892','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(7,4,6,'promoted','2026-12-26 08:45:37.260712','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(8,5,7,'promoted','2026-12-26 08:45:37.281328','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,NULL);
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
	pipe_utilisation JSON, pinned BOOLEAN DEFAULT 0 NOT NULL, retired BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_champions PRIMARY KEY (id), 
	CONSTRAINT fk_champions_run_id FOREIGN KEY(run_id) REFERENCES runs (id)
);
INSERT INTO "champions" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx256',3,1,'2026-12-26 08:45:37.166630','2026-12-26 08:45:37.204887','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,12.5,40.0,9.0,8589934592,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','{"vector":0.5}',1,0);
INSERT INTO "champions" VALUES(2,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx512',5,3,'2026-12-26 08:45:37.220311','2026-12-26 08:45:37.236880','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,1);
INSERT INTO "champions" VALUES(3,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','rms_norm fp16 Mx1024',6,5,'2026-12-26 08:45:37.249892','2026-12-26 08:45:37.249892','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0);
INSERT INTO "champions" VALUES(4,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]','Ascend910_9382','3.2.0',NULL,NULL,'0123456789abcdef','estimate','rms_norm fp16 Mx1024',7,6,'2026-12-26 08:45:37.260712','2026-12-26 08:45:37.260712','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0);
INSERT INTO "champions" VALUES(5,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]','NVIDIA H100','3.2.0',NULL,NULL,'0123456789abcdef','cuda','rms_norm fp16 Mx1024',1,7,'2026-12-26 08:45:37.281328','2026-12-26 08:45:37.281328','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":1,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',10.0,20.0,NULL,NULL,NULL,NULL,'{"champion":[9.9,10.0,10.2],"default":[19.5,20.0,20.5]}','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}',NULL,0,0);
CREATE TABLE chip_revisions (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	CONSTRAINT pk_chip_revisions PRIMARY KEY (chip)
);
INSERT INTO "chip_revisions" VALUES('Ascend910_9382',7,'2026-12-26 08:45:37.260098');
INSERT INTO "chip_revisions" VALUES('NVIDIA H100',1,'2026-12-26 08:45:37.280769');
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
INSERT INTO "config_failures" VALUES(1,'Ascend910_9382','rms_norm fp16 64x1024','rms_norm','fp16','8cc37d509582a4c744eff9e3383c6cee04d7377196981fc1a1c853780dbfb2fd','does not compile',64,1024,1,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','2026-12-26 08:45:37.296469','2026-12-26 08:45:37.296469');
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
	last_seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand PRIMARY KEY (id)
);
INSERT INTO "demand" VALUES(1,'Ascend910_9382','rms_norm fp16 64x1024','rms_norm','fp16',64,1024,1099511627776,0,'{}',0.0,2.262144,'2026-12-26 08:45:37.298805','2026-12-26 08:45:37.298805');
INSERT INTO "demand" VALUES(2,'Ascend910_9382','softmax fp32 8x128','softmax','fp32',8,128,9,9,'{}',81.5,2.008192,'2026-12-26 08:45:37.309823','2026-12-26 08:45:37.309823');
CREATE TABLE demand_imports (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_imports PRIMARY KEY (id)
);
INSERT INTO "demand_imports" VALUES(1,'digest','Ascend910_9382','op_summary.csv','2026-12-26 08:45:37.309341');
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
	ticket_id BIGINT, 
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
	ended_at DATETIME, 
	CONSTRAINT pk_jobs PRIMARY KEY (id), 
	CONSTRAINT fk_jobs_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id), 
	CONSTRAINT fk_jobs_worker_id FOREIGN KEY(worker_id) REFERENCES workers (id)
);
INSERT INTO "jobs" VALUES(1,'Ascend910_9382','msprof','d7199b021ed583dda0470809bec9035c4e9f35926807c68ab75b52243c2defaf','running','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,'{"stage":"retime","workload":"rms_norm fp16 64x1024"}',NULL,2,1,30,1,1,0,NULL,0,'2026-12-26 08:45:37.388183',NULL,'2026-12-26 08:45:37.468971',NULL);
INSERT INTO "jobs" VALUES(2,'Ascend910_9382','msprof','64f26880daa72a3b6a362eed1b239c53be444c354c3aeac6e7ede4a865440d93','succeeded','{"cann":"9.0.0"}','rms_norm fp16 64x1024','rms_norm','fp16',NULL,64,1024,NULL,'{}',NULL,'{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null}',NULL,1,30,1,1,0,600.0,0,'2026-12-26 08:45:37.430981',NULL,'2026-12-26 08:45:37.445483','2026-12-26 08:45:37.452139');
INSERT INTO "jobs" VALUES(3,'Ascend910_9382','msprof','c5d4ea079f36c2da2446968dce75c437847e63e5c9219b7cf2d68684a2c4033a','waiting','{"cann":"9.0.0"}','rms_norm fp16 64x256','rms_norm','fp16','the device does not answer',64,256,NULL,'{}',NULL,NULL,NULL,2,30,1,1,1,600.0,0,'2026-12-26 08:45:37.438115','2026-12-26 08:46:07.460403','2026-12-26 08:45:37.457004',NULL);
INSERT INTO "jobs" VALUES(4,'Ascend910_9382','msprof','2b1ffa8082977b7594e7442e34267c5c0453742a53dfd9352e1af8ade879150a','waiting','{"cann":"9.0.0"}','softmax fp32 8x128','softmax','fp32',NULL,8,128,NULL,'{}',NULL,NULL,NULL,NULL,30,1,0,0,600.0,0,'2026-12-26 08:45:37.442095',NULL,NULL,NULL);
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
	expires_at DATETIME NOT NULL, 
	scheduled_for DATETIME, 
	ended_at DATETIME, 
	CONSTRAINT pk_nightly_runs PRIMARY KEY (id)
);
INSERT INTO "nightly_runs" VALUES(1,'Ascend910_9382','msprof','msprof','finished','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',7200.0,900.0,60.0,30,NULL,'delivered','{"version":1,"id":1,"chip":"Ascend910_9382","backend":"msprof","source":"msprof","toolchain":{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"},"status":"finished","error":null,"exit_status":3,"text":"Nightly run 1 on Ascend910_9382 (msprof) finished: 0 timed again, 1 tuned, 0 failed, 1 deferred. Open regressions: 1.","started_at":"2026-12-26T08:45:37.318393+00:00","budget_seconds":7200.0,"used_seconds":60.0,"counts":{"retime":{"done":0,"failed":0,"skipped":0,"deferred":0},"regression":{"done":1,"failed":0,"skipped":0,"deferred":0},"changed":{"done":0,"failed":0,"skipped":0,"deferred":0},"unfinished":{"done":0,"failed":0,"skipped":0,"deferred":0},"demand":{"done":0,"failed":0,"skipped":0,"deferred":0},"suite":{"done":0,"failed":0,"skipped":0,"deferred":1}},"regressions":[{"workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"id":1,"source":"msprof","champion_id":3,"nightly_id":1,"baseline_us":10.0,"time_us":12.0,"latest_us":12.0,"slowdown":0.19999999999999996,"margin":0.03,"change":"CANN 8.5.0 -> 9.0.0, compiler none -> bishengir 1.1.0","resolution":null,"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2026-12-26T08:45:37.326753+00:00","tuned_at":null,"closed_at":null},{"workload":"rms_norm fp16 64x256","op":"rms_norm","dtype":"fp16","shape":[64,256],"attrs":{},"id":2,"source":"msprof","champion_id":1,"nightly_id":1,"baseline_us":10.0,"time_us":11.0,"latest_us":11.5,"slowdown":0.10000000000000009,"margin":0.03,"change":null,"resolution":"accepted","chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"baseline_target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"opened_at":"2026-12-26T08:45:37.337001+00:00","tuned_at":"2026-12-26T08:45:37.339044+00:00","closed_at":"2026-12-26T08:45:37.340373+00:00"}],"tuned":[{"reason":"regression","workload":"rms_norm fp16 64x1024","op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"detail":"","status":"done","result":{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"raced":true},"error":null,"seconds":60.0}],"problems":[]}','2026-12-26 08:45:37.318393','2026-12-26 09:10:37.350112',NULL,'2026-12-26 08:45:37.374120');
INSERT INTO "nightly_runs" VALUES(2,'Ascend910_9382','msprof','msprof','running','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',7200.0,900.0,5.5,30,NULL,NULL,NULL,'2026-12-26 08:45:37.386737','2026-12-26 09:10:37.419201','2026-12-26 08:45:37.384320',NULL);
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
	started_at DATETIME, 
	CONSTRAINT pk_nightly_steps PRIMARY KEY (id), 
	CONSTRAINT fk_nightly_steps_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id), 
	CONSTRAINT fk_nightly_steps_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "nightly_steps" VALUES(1,1,'rms_norm fp16 64x1024','rms_norm','fp16','regression','','done',64,1024,'{}',1,NULL,60.0,'{"op":"rms_norm","dtype":"fp16","shape":[64,1024],"attrs":{},"chip":"Ascend910_9382","target":{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"},"source":"msprof","config":{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2},"time_us":10.0,"default_time_us":20.0,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"raced":true}',NULL,'2026-12-26 08:45:37.350112');
INSERT INTO "nightly_steps" VALUES(2,1,'softmax fp32 8x128','softmax','fp32','suite','','deferred',8,128,'{}',5,NULL,0.0,NULL,NULL,NULL);
INSERT INTO "nightly_steps" VALUES(3,2,'rms_norm fp16 64x256','rms_norm','fp16','retime','','failed',64,256,'{}',0,1,5.0,NULL,'the champion cannot be timed','2026-12-26 08:45:37.396769');
INSERT INTO "nightly_steps" VALUES(4,2,'rms_norm fp16 64x512','rms_norm','fp16','retime','','skipped',64,512,'{}',0,1,0.5,NULL,'its champion was retired','2026-12-26 08:45:37.411274');
INSERT INTO "nightly_steps" VALUES(5,2,'rms_norm fp16 64x1024','rms_norm','fp16','retime','','running',64,1024,'{}',0,1,900.0,NULL,NULL,'2026-12-26 08:45:37.419201');
INSERT INTO "nightly_steps" VALUES(6,2,'softmax fp32 8x128','softmax','fp32','demand','9 calls','waiting',8,128,'{}',4,NULL,0.0,NULL,NULL,NULL);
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
	closed_at DATETIME, 
	CONSTRAINT pk_regressions PRIMARY KEY (id), 
	CONSTRAINT fk_regressions_champion_id FOREIGN KEY(champion_id) REFERENCES champions (id), 
	CONSTRAINT fk_regressions_nightly_id FOREIGN KEY(nightly_id) REFERENCES nightly_runs (id)
);
INSERT INTO "regressions" VALUES(1,'rms_norm fp16 64x1024','rms_norm','fp16','Ascend910_9382','msprof',64,1024,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0","kernel_hash":"0123456789abcdef"}',3,1,10.0,0.03,12.0,12.0,NULL,'2026-12-26 08:45:37.326753',NULL,NULL);
INSERT INTO "regressions" VALUES(2,'rms_norm fp16 64x256','rms_norm','fp16','Ascend910_9382','msprof',64,256,'{}','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}','{"chip":"Ascend910_9382","triton":"3.2.0","cann":"8.5.0","compiler":null,"kernel_hash":"0123456789abcdef"}',1,1,10.0,0.03,11.0,11.5,'accepted','2026-12-26 08:45:37.337001','2026-12-26 08:45:37.339044','2026-12-26 08:45:37.340373');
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
	error TEXT, 
	CONSTRAINT pk_runs PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',22307,30,3,0,'2026-12-26 08:45:37.150492','2026-12-26 08:45:37.176565','2026-12-26 08:45:37.176488','{"triton-ascend":"3.2.0"}','{"candidates":3,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":2}',NULL);
INSERT INTO "runs" VALUES(2,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',22307,30,0,1,'2026-12-26 08:45:37.180745','2026-12-26 08:45:37.196508','2026-12-26 08:45:37.196443','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL);
INSERT INTO "runs" VALUES(3,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',22307,30,0,3,'2026-12-26 08:45:37.213320','2026-12-26 08:45:37.226015','2026-12-26 08:45:37.225947','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL);
INSERT INTO "runs" VALUES(4,'rms_norm fp16 64x512','rms_norm','fp16',64,512,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','failed','example',22307,30,1,4,'2026-12-26 08:45:37.227347','2026-12-26 08:45:37.241184','2026-12-26 08:45:37.241115','{"triton-ascend":"3.2.0"}','{"candidates":1,"collapsed":0,"rejected_by_screen":0,"failed":1,"measured":0}','no config is usable');
INSERT INTO "runs" VALUES(5,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", "8.5.0", null, "0123456789abcdef"]','Ascend910_9382','3.2.0','8.5.0',NULL,'0123456789abcdef','msprof','finished','example',22307,30,0,5,'2026-12-26 08:45:37.242526','2026-12-26 08:45:37.253464','2026-12-26 08:45:37.253385','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL);
INSERT INTO "runs" VALUES(6,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["Ascend910_9382", "3.2.0", null, null, "0123456789abcdef"]','Ascend910_9382','3.2.0',NULL,NULL,'0123456789abcdef','estimate','finished','example',22307,30,0,6,'2026-12-26 08:45:37.254609','2026-12-26 08:45:37.270132','2026-12-26 08:45:37.270053','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL);
INSERT INTO "runs" VALUES(7,'rms_norm fp16 64x1024','rms_norm','fp16',64,1024,'{}','["NVIDIA H100", "3.2.0", null, null, "0123456789abcdef"]','NVIDIA H100','3.2.0',NULL,NULL,'0123456789abcdef','cuda','finished','example',22307,30,0,0,'2026-12-26 08:45:37.272751','2026-12-26 08:45:37.288522','2026-12-26 08:45:37.288459','{"triton-ascend":"3.2.0"}','{"candidates":0,"collapsed":0,"rejected_by_screen":0,"failed":0,"measured":0}',NULL);
INSERT INTO "runs" VALUES(8,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910_9382", "3.2.0", "9.0.0", "bishengir 1.1.0", "0123456789abcdef"]','Ascend910_9382','3.2.0','9.0.0','bishengir 1.1.0','0123456789abcdef','msprof','running','example',22307,30,0,7,'2026-12-26 08:45:37.292720','2026-12-26 08:45:37.292720',NULL,'{"triton-ascend":"3.2.0"}',NULL,NULL);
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
INSERT INTO "trials" VALUES(1,1,'search',15.0,NULL,NULL,'{"variant":"whole_row","BT":2,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[14.85,15.0,15.3]','{"rejection":null,"ub_bytes":16384,"multibuffer":true,"scalar_fallback":false,"code_hash":"code2"}','2026-12-26 08:45:37.156314');
INSERT INTO "trials" VALUES(2,1,'search',NULL,'ub_overflow','needs 524288 bytes of UB','{"variant":"whole_row","BT":64,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[]','{"rejection":{"cause":"ub_overflow","detail":"needs 524288 bytes of UB"},"ub_bytes":524288,"multibuffer":null,"scalar_fallback":null,"code_hash":null}','2026-12-26 08:45:37.156314');
INSERT INTO "trials" VALUES(3,1,'race',10.0,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[9.9,10.0,10.2]','{"rejection":null,"ub_bytes":32768,"multibuffer":true,"scalar_fallback":false,"code_hash":"code4"}','2026-12-26 08:45:37.156314');
INSERT INTO "trials" VALUES(4,4,'search',NULL,'wrong_output','y differs','{"variant":"whole_row","BT":4,"BLOCK_N":1024,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[]','{"rejection":{"cause":"wrong_output","detail":"y differs"},"ub_bytes":32768,"multibuffer":null,"scalar_fallback":null,"code_hash":null}','2026-12-26 08:45:37.229299');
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
	expires_at DATETIME NOT NULL, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES(1,'Ascend910_9382','msprof','msprof','example','ready','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',22307,0,0,'0 2 * * *',NULL,'2026-12-26 08:45:37.422465','2026-12-26 08:45:37.422465','2026-12-26 08:46:37.422465');
INSERT INTO "workers" VALUES(2,'Ascend910_9382','msprof','msprof','example','set_aside','{"triton":"3.2.0","cann":"9.0.0","compiler":"bishengir 1.1.0"}',22307,3,1,'0 2 * * *','msprof exited with status 1','2026-12-26 08:45:37.425515','2026-12-26 08:45:37.425515','2026-12-26 08:46:37.425515');
CREATE INDEX ix_runs_subject ON runs (workload_key, target_key, source, id);
CREATE INDEX ix_runs_chip ON runs (chip, id);
CREATE INDEX ix_runs_op ON runs (op, id);
CREATE INDEX ix_runs_status ON runs (status, id);
CREATE INDEX ix_trials_run ON trials (run_id, id);
CREATE UNIQUE INDEX uq_champions_subject ON champions (workload_key, target_key, source);
CREATE INDEX ix_champions_family ON champions (chip, family_key, row_count);
CREATE INDEX ix_champions_revision ON champions (chip, revision);
CREATE INDEX ix_champion_events_champion ON champion_events (champion_id, id);
CREATE UNIQUE INDEX uq_demand_workload ON demand (workload_key, chip);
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
COMMIT;
