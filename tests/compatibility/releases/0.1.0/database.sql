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
INSERT INTO "champion_events" VALUES(1,1,1,'promoted','2026-12-25 13:51:25.330712','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(2,2,2,'promoted','2026-12-25 13:51:25.714206','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"fd78b9b8ea2d0341"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(3,3,3,'promoted','2026-12-25 13:51:26.357196','{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.9,4.12,NULL,NULL,NULL,39312,'{"champion":[3.9],"default":[4.12]}','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"a68977af5309b5ad"}',NULL,NULL);
INSERT INTO "champion_events" VALUES(4,1,1,'pinned','2026-12-25 13:51:30.034767','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}',NULL,'held for a release');
INSERT INTO "champion_events" VALUES(5,2,2,'confirmed','2026-12-25 13:51:46.781609','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"fd78b9b8ea2d0341"}',NULL,'timed again');
INSERT INTO "champion_events" VALUES(6,3,3,'confirmed','2026-12-25 13:51:47.197767','{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.9,4.12,NULL,NULL,NULL,39312,'{"champion":[3.9],"default":[4.12]}','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"a68977af5309b5ad"}',NULL,'timed again');
INSERT INTO "champion_events" VALUES(7,1,1,'confirmed','2026-12-25 13:51:47.316182','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}',NULL,'timed again');
INSERT INTO "champion_events" VALUES(8,4,4,'promoted','2026-12-25 13:51:48.343118','{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}',2.23,2.32,NULL,NULL,NULL,8192,'{"champion":[2.23],"default":[2.32]}','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}',NULL,NULL);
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
INSERT INTO "champions" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','rms_norm fp16 Mx256',7,1,'2026-12-25 13:51:25.330712','2026-12-25 13:51:47.316182','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}',NULL,1,0);
INSERT INTO "champions" VALUES(2,'rms_norm bf16 64x256','rms_norm','bf16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','rms_norm bf16 Mx256',5,2,'2026-12-25 13:51:25.714206','2026-12-25 13:51:46.781609','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',2.94,2.94,NULL,NULL,NULL,66304,'{"champion":[2.94],"default":[2.94]}','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"fd78b9b8ea2d0341"}',NULL,0,0);
INSERT INTO "champions" VALUES(3,'layer_norm_fwd_1pass fp16 32x100 gate=after_norm has_bias=false ngroups=2','layer_norm_fwd_1pass','fp16',32,100,'{"gate":"after_norm","has_bias":false,"ngroups":2}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "78568df9525572ce"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','78568df9525572ce','estimate','layer_norm_fwd_1pass fp16 Mx100 gate=after_norm has_bias=false ngroups=2',6,3,'2026-12-25 13:51:26.357196','2026-12-25 13:51:47.197767','{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}',3.9,4.12,NULL,NULL,NULL,39312,'{"champion":[3.9],"default":[4.12]}','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"a68977af5309b5ad"}',NULL,0,0);
INSERT INTO "champions" VALUES(4,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cbb90bc5791036e3"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cbb90bc5791036e3','estimate','softmax fp32 Mx128',8,4,'2026-12-25 13:51:48.343118','2026-12-25 13:51:48.343118','{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}',2.23,2.32,NULL,NULL,NULL,8192,'{"champion":[2.23],"default":[2.32]}','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}',NULL,0,0);
CREATE TABLE chip_revisions (
	chip TEXT NOT NULL, 
	revision BIGINT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	CONSTRAINT pk_chip_revisions PRIMARY KEY (chip)
);
INSERT INTO "chip_revisions" VALUES('Ascend910B3',8,'2026-12-25 13:51:48.336980');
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
	last_seen_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand PRIMARY KEY (id)
);
INSERT INTO "demand" VALUES(1,'Ascend910B3','softmax fp32 8x128','softmax','fp32',8,128,9,0,'{}',0.0,2.008192,'2026-12-25 13:51:12.176671','2026-12-25 13:51:12.176671');
CREATE TABLE demand_imports (
	id INTEGER NOT NULL, 
	fingerprint TEXT NOT NULL, 
	chip TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_demand_imports PRIMARY KEY (id)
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
INSERT INTO "nightly_runs" VALUES(1,'Ascend910B3','offline','estimate','finished','{"triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0"}',7200.0,900.0,7.10700306900071154814e+00,3,NULL,NULL,'{"version":1,"id":1,"chip":"Ascend910B3","backend":"offline","source":"estimate","toolchain":{"triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0"},"status":"finished","error":null,"exit_status":0,"text":"Nightly run 1 on Ascend910B3 (estimates, not measured) finished: 3 timed again, 1 tuned, 0 failed, 0 deferred. Open regressions: 0.","started_at":"2026-12-25T13:51:41.121678+00:00","budget_seconds":7200.0,"used_seconds":7.107,"counts":{"retime":{"done":3,"failed":0,"skipped":0,"deferred":0},"regression":{"done":0,"failed":0,"skipped":0,"deferred":0},"changed":{"done":0,"failed":0,"skipped":0,"deferred":0},"unfinished":{"done":0,"failed":0,"skipped":0,"deferred":0},"demand":{"done":1,"failed":0,"skipped":0,"deferred":0},"suite":{"done":0,"failed":0,"skipped":0,"deferred":0}},"regressions":[],"tuned":[{"reason":"demand","workload":"softmax fp32 8x128","op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"detail":"9 calls, an estimated 0.0 ms to save","status":"done","result":{"op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"chip":"Ascend910B3","target":{"chip":"Ascend910B3","triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0","kernel_hash":"cbb90bc5791036e3"},"source":"estimate","config":{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true},"time_us":2.23,"default_time_us":2.32,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"default_config":{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false},"previous_config":null,"pipe_utilisation":null,"run_id":4,"counts":{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3},"reused":0,"warm_start":{"neighbours":[],"estimates":0},"stopped_by":"trials","raced":true,"notes":[],"seconds":1.029},"error":null,"seconds":1.031}],"problems":[]}','2026-12-25 13:51:41.121678','2026-12-25 14:16:48.423750',NULL,'2026-12-25 13:51:48.473904');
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
INSERT INTO "nightly_steps" VALUES(1,1,'rms_norm bf16 64x256','rms_norm','bf16','retime','','done',64,256,'{}',0,NULL,5.63153265800065128132e+00,'{"time_us":2.94,"baseline_us":2.94}',NULL,'2026-12-25 13:51:41.160904');
INSERT INTO "nightly_steps" VALUES(2,1,'layer_norm_fwd_1pass fp16 32x100 gate=after_norm has_bias=false ngroups=2','layer_norm_fwd_1pass','fp16','retime','','done',32,100,'{"gate":"after_norm","has_bias":false,"ngroups":2}',0,NULL,3.62833940999735204968e-01,'{"time_us":3.9,"baseline_us":3.8999999999999995}',NULL,'2026-12-25 13:51:46.830334');
INSERT INTO "nightly_steps" VALUES(3,1,'rms_norm fp16 64x256','rms_norm','fp16','retime','pinned','done',64,256,'{}',0,NULL,8.13237630000003264285e-02,'{"time_us":2.94,"baseline_us":2.94}',NULL,'2026-12-25 13:51:47.229899');
INSERT INTO "nightly_steps" VALUES(4,1,'softmax fp32 8x128','softmax','fp32','demand','9 calls, an estimated 0.0 ms to save','done',8,128,'{}',4,NULL,1.03131270700032473541e+00,'{"op":"softmax","dtype":"fp32","shape":[8,128],"attrs":{},"chip":"Ascend910B3","target":{"chip":"Ascend910B3","triton":"3.2.0","cann":null,"compiler":"ascendnpu-ir 1.2.0","kernel_hash":"cbb90bc5791036e3"},"source":"estimate","config":{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true},"time_us":2.23,"default_time_us":2.32,"vendor_time_us":null,"host_time_us":null,"vendor_host_time_us":null,"default_config":{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false},"previous_config":null,"pipe_utilisation":null,"run_id":4,"counts":{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3},"reused":0,"warm_start":{"neighbours":[],"estimates":0},"stopped_by":"trials","raced":true,"notes":[],"seconds":1.029}',NULL,'2026-12-25 13:51:47.351660');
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
INSERT INTO "runs" VALUES(1,'rms_norm fp16 64x256','rms_norm','fp16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','finished','example',31976,3,4,0,'2026-12-25 13:51:20.526011','2026-12-25 13:51:25.360207','2026-12-25 13:51:25.359965','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":456,"collapsed":414,"rejected_by_screen":0,"failed":0,"measured":3}',NULL);
INSERT INTO "runs" VALUES(2,'rms_norm bf16 64x256','rms_norm','bf16',64,256,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cc5b28d868253b9d"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cc5b28d868253b9d','estimate','finished','example',31976,3,4,1,'2026-12-25 13:51:25.477217','2026-12-25 13:51:25.732496','2026-12-25 13:51:25.730305','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":456,"collapsed":414,"rejected_by_screen":0,"failed":0,"measured":3}',NULL);
INSERT INTO "runs" VALUES(3,'layer_norm_fwd_1pass fp16 32x100 gate=after_norm has_bias=false ngroups=2','layer_norm_fwd_1pass','fp16',32,100,'{"gate":"after_norm","has_bias":false,"ngroups":2}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "78568df9525572ce"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','78568df9525572ce','estimate','finished','example',31976,3,5,2,'2026-12-25 13:51:25.883429','2026-12-25 13:51:26.377720','2026-12-25 13:51:26.374515','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":672,"collapsed":610,"rejected_by_screen":0,"failed":0,"measured":3}',NULL);
INSERT INTO "runs" VALUES(4,'softmax fp32 8x128','softmax','fp32',8,128,'{}','["Ascend910B3", "3.2.0", null, "ascendnpu-ir 1.2.0", "cbb90bc5791036e3"]','Ascend910B3','3.2.0',NULL,'ascendnpu-ir 1.2.0','cbb90bc5791036e3','estimate','finished','example',32035,3,5,7,'2026-12-25 13:51:47.523197','2026-12-25 13:51:48.373638','2026-12-25 13:51:48.373419','{"tiletune":"0.1.0","torch":"2.13.0+cpu","triton-ascend":"3.2.0","ascendnpu-ir":"1.2.0","optuna":"5.1.0"}','{"candidates":433,"collapsed":396,"rejected_by_screen":0,"failed":0,"measured":3}',NULL);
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
INSERT INTO "trials" VALUES(1,1,'search',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}','2026-12-25 13:51:25.232486');
INSERT INTO "trials" VALUES(2,1,'search',3.19,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":256,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2}','[3.19]','{"rejection":null,"ub_bytes":51328,"multibuffer":false,"scalar_fallback":false,"code_hash":"0c3ba6e57c05a500"}','2026-12-25 13:51:25.249403');
INSERT INTO "trials" VALUES(3,1,'search',5.56,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":256,"grid_multiple":2,"multibuffer":true,"num_warps":4,"num_stages":2}','[5.56]','{"rejection":null,"ub_bytes":6304,"multibuffer":true,"scalar_fallback":false,"code_hash":"e6b37b0082650fa1"}','2026-12-25 13:51:25.269622');
INSERT INTO "trials" VALUES(4,1,'race',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"78d034fbebbbdd60"}','2026-12-25 13:51:25.296778');
INSERT INTO "trials" VALUES(5,2,'search',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"fd78b9b8ea2d0341"}','2026-12-25 13:51:25.618648');
INSERT INTO "trials" VALUES(6,2,'search',3.87,NULL,NULL,'{"variant":"whole_row","BT":32,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.87]','{"rejection":null,"ub_bytes":150400,"multibuffer":true,"scalar_fallback":false,"code_hash":"5024363f44e0566c"}','2026-12-25 13:51:25.636805');
INSERT INTO "trials" VALUES(7,2,'search',5.84,NULL,NULL,'{"variant":"column_loop","BT":64,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[5.84]','{"rejection":null,"ub_bytes":184832,"multibuffer":true,"scalar_fallback":false,"code_hash":"6a96a47e0db70835"}','2026-12-25 13:51:25.655080');
INSERT INTO "trials" VALUES(8,2,'race',2.94,NULL,NULL,'{"variant":"whole_row","BT":8,"BLOCK_N":256,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[2.94]','{"rejection":null,"ub_bytes":38752,"multibuffer":true,"scalar_fallback":false,"code_hash":"fd78b9b8ea2d0341"}','2026-12-25 13:51:25.690545');
INSERT INTO "trials" VALUES(9,3,'search',3.9,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.9]','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"a68977af5309b5ad"}','2026-12-25 13:51:26.090672');
INSERT INTO "trials" VALUES(10,3,'search',4.12,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[4.12]','{"rejection":null,"ub_bytes":62080,"multibuffer":true,"scalar_fallback":false,"code_hash":"a70c02ea7a02514f"}','2026-12-25 13:51:26.247576');
INSERT INTO "trials" VALUES(11,3,'search',7.81,NULL,NULL,'{"variant":"column_loop","BT":16,"BLOCK_N":64,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2}','[7.81]','{"rejection":null,"ub_bytes":26240,"multibuffer":false,"scalar_fallback":false,"code_hash":"314c6d34708fbfa7"}','2026-12-25 13:51:26.272392');
INSERT INTO "trials" VALUES(12,3,'race',4.12,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":112,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[4.12]','{"rejection":null,"ub_bytes":62080,"multibuffer":true,"scalar_fallback":false,"code_hash":"a70c02ea7a02514f"}','2026-12-25 13:51:26.341999');
INSERT INTO "trials" VALUES(13,3,'race',3.9,NULL,NULL,'{"variant":"whole_row","BT":4,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2}','[3.9]','{"rejection":null,"ub_bytes":19744,"multibuffer":true,"scalar_fallback":false,"code_hash":"a68977af5309b5ad"}','2026-12-25 13:51:26.341999');
INSERT INTO "trials" VALUES(14,4,'search',2.32,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}','[2.32]','{"rejection":null,"ub_bytes":25792,"multibuffer":true,"scalar_fallback":false,"code_hash":"2fa6eedda2119377"}','2026-12-25 13:51:47.748080');
INSERT INTO "trials" VALUES(15,4,'search',2.23,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','[2.23]','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}','2026-12-25 13:51:48.238616');
INSERT INTO "trials" VALUES(16,4,'search',3.71,NULL,NULL,'{"variant":"column_loop","BT":4,"BLOCK_N":64,"grid_multiple":1,"multibuffer":false,"num_warps":4,"num_stages":2,"fixed_shape":true}','[3.71]','{"rejection":null,"ub_bytes":3104,"multibuffer":false,"scalar_fallback":false,"code_hash":"2b4b681a0a7d0d55"}','2026-12-25 13:51:48.267462');
INSERT INTO "trials" VALUES(17,4,'race',2.32,NULL,NULL,'{"variant":"whole_row","BT":16,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":false}','[2.32]','{"rejection":null,"ub_bytes":25792,"multibuffer":true,"scalar_fallback":false,"code_hash":"2fa6eedda2119377"}','2026-12-25 13:51:48.308545');
INSERT INTO "trials" VALUES(18,4,'race',2.23,NULL,NULL,'{"variant":"whole_row","BT":1,"BLOCK_N":128,"grid_multiple":1,"multibuffer":true,"num_warps":4,"num_stages":2,"fixed_shape":true}','[2.23]','{"rejection":null,"ub_bytes":1632,"multibuffer":true,"scalar_fallback":false,"code_hash":"56b1a9d8582cda71"}','2026-12-25 13:51:48.308545');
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
