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
INSERT INTO "champion_events" VALUES(1,1,1,'promoted','2027-01-02 12:00:12.632930','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"9e4dc15c3d112156"}',NULL,NULL,NULL,32,128);
INSERT INTO "champion_events" VALUES(2,2,2,'promoted','2027-01-02 12:00:12.889899','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"b233af8e51b49089"}',NULL,NULL,NULL,32,128);
INSERT INTO "champion_events" VALUES(3,3,3,'promoted','2027-01-02 12:00:13.434507','{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.9,4.12,NULL,NULL,NULL,39312,'{"champion":[3.9],"default":[4.12]}','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"bc32b154f7c12ec7"}',NULL,NULL,NULL,16,52);
INSERT INTO "champion_events" VALUES(4,1,1,'pinned','2027-01-02 12:00:14.650015','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"9e4dc15c3d112156"}',NULL,'held for a release',NULL,32,128);
INSERT INTO "champion_events" VALUES(5,4,4,'promoted','2027-01-02 12:00:20.069252','{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}',2.23,2.32,NULL,NULL,NULL,8192,'{"champion":[2.23],"default":[2.32]}','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}',NULL,NULL,NULL,4,12);
CREATE TABLE champion_removals (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	CONSTRAINT pk_champion_removals PRIMARY KEY (chip)
);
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
INSERT INTO "champions" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','rms_norm fp16 Mx256',4,1,'2027-01-02 12:00:12.632930','2027-01-02 12:00:14.650015','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"9e4dc15c3d112156"}',NULL,1,0,NULL,32,128);
INSERT INTO "champions" VALUES(2,'rms_norm bf16 64x256','rms_norm','bf16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','rms_norm bf16 Mx256',2,2,'2027-01-02 12:00:12.889899','2027-01-02 12:00:12.889899','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"b233af8e51b49089"}',NULL,0,0,NULL,32,128);
INSERT INTO "champions" VALUES(3,'layer_norm_fwd_1pass fp16 32x100 gate=after_norm has_bias=false ngroups=2','layer_norm_fwd_1pass','fp16',32,100,'{"gate":"after_norm","has_bias":false,"ngroups":2}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "78568df9525572ce"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','78568df9525572ce','estimate','layer_norm_fwd_1pass fp16 Mx100 gate=after_norm has_bias=false ngroups=2',3,3,'2027-01-02 12:00:13.434507','2027-01-02 12:00:13.434507','{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.9,4.12,NULL,NULL,NULL,39312,'{"champion":[3.9],"default":[4.12]}','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"bc32b154f7c12ec7"}',NULL,0,0,NULL,16,52);
INSERT INTO "champions" VALUES(4,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cbb90bc5791036e3"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cbb90bc5791036e3','estimate','softmax fp32 Mx128',5,4,'2027-01-02 12:00:20.069252','2027-01-02 12:00:20.069252','{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}',2.23,2.32,NULL,NULL,NULL,8192,'{"champion":[2.23],"default":[2.32]}','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}',NULL,0,0,NULL,4,12);
CREATE TABLE chip_revisions (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	CONSTRAINT pk_chip_revisions PRIMARY KEY (chip)
);
INSERT INTO "chip_revisions" VALUES('Ascend910B3',5,'2027-01-02 12:00:20.067886');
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
INSERT INTO "demand" VALUES(1,'Ascend910B3','softmax fp32 8x128','softmax','fp32',8,128,9,0,'{}',0.0,2.008192,'2027-01-02 12:00:08.759145','2027-01-02 12:00:08.759145',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'',7.21803269613339489301e+03);
CREATE TABLE demand_imports (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_imports PRIMARY KEY (id)
);
CREATE TABLE demand_senders (
	sender TEXT NOT NULL, 
	sequence BIGINT NOT NULL, 
	last_seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_senders PRIMARY KEY (sender)
);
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
INSERT INTO "nightly_runs" VALUES(1,'Ascend910B3','offline','estimate','finished','{"triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0"}',7200.0,900.0,2.93550262799999472917e+00,3,NULL,NULL,'{"version":1,"id":1,"chip":"Ascend910B3","backend":"offline","source":"estimate","toolchain":{"triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0"},"methods":[],"status":"finished","error":null,"exit_status":0,"text":"Nightly run 1 on Ascend910B3 (estimates, not measured) finished: 0 timed again, 1 tuned, 0 failed, 0 deferred. Open regressions: 0.","started_at":"2027-01-02T12:00:17.132873+00:00","budget_seconds":7200.0,"used_seconds":2.936,"counts":{"retime":{"done":0,"failed":0,"skipped":0,"deferred":0},"regression":{"done":0,"failed":0,"skipped":0,"deferred":0},"changed":{"done":0,"failed":0,"skipped":0,"deferred":0},"unfinished":{"done":0,"failed":0,"skipped":0,"deferred":0},"demand":{"done":1,"failed":0,"skipped":0,"deferred":0},"suite":{"done":0,"failed":0,"skipped":0,"deferred":0}},"regressions":[],"tuned":[{"reason":"demand","workload":"softmax fp32 8x128","op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"other_rows":[],"detail":"3 calls a day, an estimated 0.0 ms a day to save","status":"done","result":{"op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"chip":"Ascend910B3","target":{"chip":"Ascend910B3","triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0","kernel_hash":"cbb90bc5791036e3"},"source":"estimate","method":null,"config":{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true},"time_us":2.23,"default_time_us":2.32,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":4,"max_rows":12,"default_config":{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false},"previous_config":null,"pipe_utilisation":null,"run_id":4,"counts":{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3},"reused":0,"warm_start":{"neighbours":[],"estimates":0},"stopped_by":"trials","raced":true,"notes":[],"seconds":2.935},"error":null,"seconds":2.936}],"other_toolchains":[],"left_out":[],"problems":[]}','2027-01-02 12:00:17.132873',NULL,'2027-01-02 12:00:20.083770',1);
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
INSERT INTO "nightly_steps" VALUES(1,1,'softmax fp32 8x128','softmax','fp32','demand','3 calls a day, an estimated 0.0 ms a day to save','done',8,128,'{}',0,NULL,2.93550262799999472917e+00,'{"op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"chip":"Ascend910B3","target":{"chip":"Ascend910B3","triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0","kernel_hash":"cbb90bc5791036e3"},"source":"estimate","method":null,"config":{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true},"time_us":2.23,"default_time_us":2.32,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"min_rows":4,"max_rows":12,"default_config":{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false},"previous_config":null,"pipe_utilisation":null,"run_id":4,"counts":{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3},"reused":0,"warm_start":{"neighbours":[],"estimates":0},"stopped_by":"trials","raced":true,"notes":[],"seconds":2.935}',NULL,'2027-01-02 12:00:17.137193',1,NULL,0,NULL);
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
INSERT INTO "runs" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','finished','example',21363,3,4,0,'2027-01-02 12:00:10.575037','2027-01-02 12:00:12.637180','2027-01-02 12:00:12.637146','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":456,"collapsed":414,"rejected_by_screen":0,"failed":0,"measured":3}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(2,'rms_norm bf16 64x256','rms_norm','bf16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','finished','example',21363,3,4,1,'2027-01-02 12:00:12.653155','2027-01-02 12:00:12.891910','2027-01-02 12:00:12.891880','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":456,"collapsed":414,"rejected_by_screen":0,"failed":0,"measured":3}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(3,'layer_norm_fwd_1pass fp16 32x100 gate=after_norm has_bias=false ngroups=2','layer_norm_fwd_1pass','fp16',32,100,'{"gate":"after_norm","has_bias":false,"ngroups":2}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "78568df9525572ce"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','78568df9525572ce','estimate','finished','example',21363,3,5,2,'2027-01-02 12:00:12.951139','2027-01-02 12:00:13.436863','2027-01-02 12:00:13.436829','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":672,"collapsed":610,"rejected_by_screen":0,"failed":0,"measured":3}',NULL,NULL,0,NULL);
INSERT INTO "runs" VALUES(4,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cbb90bc5791036e3"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cbb90bc5791036e3','estimate','finished','example',21449,3,5,4,'2027-01-02 12:00:17.230738','2027-01-02 12:00:20.073424','2027-01-02 12:00:20.073389','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3}',NULL,NULL,0,1);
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
INSERT INTO "trials" VALUES(1,1,'search',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"9e4dc15c3d112156"}','2027-01-02 12:00:12.620845');
INSERT INTO "trials" VALUES(2,1,'search',3.19,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":256,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2}','[3.19]','{"rejection":null,"ub_bytes":51328,"multibuffer":false,"scalar_fallback":false,"code_hash":"266f375cc89f8d72"}','2027-01-02 12:00:12.623855');
INSERT INTO "trials" VALUES(3,1,'search',5.56,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":256,"grid_multiple":2,"multibuffer":true,"num_warps":4,"num_stages":2}','[5.56]','{"rejection":null,"ub_bytes":6304,"multibuffer":true,"scalar_fallback":false,"code_hash":"058dcd78f9418d72"}','2027-01-02 12:00:12.624786');
INSERT INTO "trials" VALUES(4,1,'race',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"9e4dc15c3d112156"}','2027-01-02 12:00:12.627851');
INSERT INTO "trials" VALUES(5,2,'search',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"b233af8e51b49089"}','2027-01-02 12:00:12.880622');
INSERT INTO "trials" VALUES(6,2,'search',3.87,NULL,NULL,'{"variant":"whole_row","BT":32,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.87]','{"rejection":null,"ub_bytes":150400,"multibuffer":true,"scalar_fallback":false,"code_hash":"ea021073c2b790be"}','2027-01-02 12:00:12.882249');
INSERT INTO "trials" VALUES(7,2,'search',5.84,NULL,NULL,'{"variant":"column_loop","BT":64,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[5.84]','{"rejection":null,"ub_bytes":184832,"multibuffer":true,"scalar_fallback":false,"code_hash":"16caac2ccfcd1dc2"}','2027-01-02 12:00:12.883234');
INSERT INTO "trials" VALUES(8,2,'race',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"b233af8e51b49089"}','2027-01-02 12:00:12.885943');
INSERT INTO "trials" VALUES(9,3,'search',3.9,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.9]','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"bc32b154f7c12ec7"}','2027-01-02 12:00:13.301553');
INSERT INTO "trials" VALUES(10,3,'search',4.12,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[4.12]','{"rejection":null,"ub_bytes":62080,"multibuffer":true,"scalar_fallback":false,"code_hash":"f926f6030f254bda"}','2027-01-02 12:00:13.322564');
INSERT INTO "trials" VALUES(11,3,'search',7.81,NULL,NULL,'{"variant":"column_loop","BT":16,"BLOCK_N":64,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2}','[7.81]','{"rejection":null,"ub_bytes":26240,"multibuffer":false,"scalar_fallback":false,"code_hash":"6b7047962b57d779"}','2027-01-02 12:00:13.323739');
INSERT INTO "trials" VALUES(12,3,'race',4.12,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[4.12]','{"rejection":null,"ub_bytes":62080,"multibuffer":true,"scalar_fallback":false,"code_hash":"f926f6030f254bda"}','2027-01-02 12:00:13.332254');
INSERT INTO "trials" VALUES(13,3,'race',3.9,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.9]','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"bc32b154f7c12ec7"}','2027-01-02 12:00:13.332254');
INSERT INTO "trials" VALUES(14,4,'search',2.32,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}','[2.32]','{"rejection":null,"ub_bytes":25792,"multibuffer":true,"scalar_fallback":false,"code_hash":"2fa6eedda2119377"}','2027-01-02 12:00:19.058431');
INSERT INTO "trials" VALUES(15,4,'search',2.23,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','[2.23]','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}','2027-01-02 12:00:20.034334');
INSERT INTO "trials" VALUES(16,4,'search',3.71,NULL,NULL,'{"variant":"column_loop","BT":4,"BLOCK_N":64,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2,"fixed_shape":true}','[3.71]','{"rejection":null,"ub_bytes":3104,"multibuffer":false,"scalar_fallback":false,"code_hash":"c763a7dfaf8617e5"}','2027-01-02 12:00:20.036002');
INSERT INTO "trials" VALUES(17,4,'race',2.32,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}','[2.32]','{"rejection":null,"ub_bytes":25792,"multibuffer":true,"scalar_fallback":false,"code_hash":"2fa6eedda2119377"}','2027-01-02 12:00:20.039531');
INSERT INTO "trials" VALUES(18,4,'race',2.23,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','[2.23]','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}','2027-01-02 12:00:20.039531');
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
INSERT INTO "workers" VALUES(1,'Ascend910B3','offline','estimate','example','stopped','{"triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0"}',21449,0,0,NULL,NULL,'2027-01-02 12:00:16.263404','2027-01-02 12:00:20.084754','2027-01-02 12:00:20.084754',0);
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
