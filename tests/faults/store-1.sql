-- A store as the first release writes it. Never change this file; add another.
BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE blobs (
	digest TEXT NOT NULL, 
	is_environment INTEGER NOT NULL, 
	used_at DOUBLE NOT NULL, 
	data BLOB NOT NULL, 
	PRIMARY KEY (digest)
);
INSERT INTO "blobs" VALUES('2294d06c1fe892753d89dc6e88b582c4d9277a77b8a4d5bce703ea0beae0ecac',0,1800000000.0,X'23212F62696E2F73680A6563686F20FF0A');
INSERT INTO "blobs" VALUES('164f109dfd78a2c2103a1f3256805c17bbbc53cd2111cfb28b62cb1c97639ed7',1,1800000000.0,X'413D3100423D32');
INSERT INTO "blobs" VALUES('62eaaaeec40eb3c1c3b48c9038f247330bf751a7a3246e637b90285f6004cde4',0,1800000000.0,X'7B227661726961626C6573223A7B224A4F42223A227B69647D227D7D');
CREATE TABLE jobs (
	id INTEGER NOT NULL, 
	array_id BIGINT, 
	task_index BIGINT, 
	owner TEXT NOT NULL, 
	name TEXT NOT NULL, 
	queue TEXT NOT NULL, 
	partition_name TEXT NOT NULL, 
	state TEXT NOT NULL, 
	ended_at DOUBLE, 
	record TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES(1,NULL,NULL,'root','completed','root','main','completed',1800000000.0,'{"id":1,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"completed","queue":"root","state":"completed","command":["true"],"program":{},"attempts":[{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"completed"},"ended_at":1800000000.0,"exit_code":0,"cpu_seconds":1.5,"peak_memory":4096,"slot":1}],"launches":1,"outcome":{"state":"completed"},"ended_at":1800000000.0}');
INSERT INTO "jobs" VALUES(2,NULL,NULL,'root','retried','root','main','failed',1800000000.0,'{"id":2,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"retried","queue":"root","state":"failed","command":["true"],"program":{},"rules":{"retries":1},"attempts":[{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"node_failed","cause":"node-lost","message":"Its processes on n1 were lost."},"ended_at":1800000000.0,"cpu_seconds":1.5,"peak_memory":4096,"slot":2},{"number":2,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"failed","message":"It exited with code 3."},"ended_at":1800000000.0,"exit_code":3,"highest_code":3,"cpu_seconds":1.5,"peak_memory":4096,"slot":3},{"number":3,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"failed","message":"It exited with code 3."},"ended_at":1800000000.0,"exit_code":3,"highest_code":3,"cpu_seconds":1.5,"peak_memory":4096,"slot":4}],"launches":3,"outcome":{"state":"failed","message":"It exited with code 3."},"ended_at":1800000000.0}');
INSERT INTO "jobs" VALUES(3,NULL,NULL,'root','cancelled','root','main','cancelled',1800000000.0,'{"id":3,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"cancelled","queue":"root","state":"cancelled","command":["true"],"program":{},"held":true,"outcome":{"state":"cancelled","cause":"cancelled","message":"Not needed.","by":"root"},"ended_at":1800000000.0}');
INSERT INTO "jobs" VALUES(4,NULL,NULL,'root','running','physics','main','running',NULL,'{"id":4,"user":"root","shape":{"partition":"main","time":3600.0,"cpus":2,"needs":[{"name":"memory","amount":1048576},{"name":"gpus","amount":500},{"name":"licence","amount":1,"per":"job"}],"procs":2,"nodes":1,"require":["hostname=n*"],"on":["n1"],"prefer":["n1"],"exclude":["n2"]},"submitted_at":1800000000.0,"name":"running","queue":"physics","priority":7,"state":"running","command":["true"],"program":{"directory":"/data","runs":"once","script":"2294d06c1fe892753d89dc6e88b582c4d9277a77b8a4d5bce703ea0beae0ecac","environment":"164f109dfd78a2c2103a1f3256805c17bbbc53cd2111cfb28b62cb1c97639ed7","templates":"62eaaaeec40eb3c1c3b48c9038f247330bf751a7a3246e637b90285f6004cde4","output":"{id}.out","error":"{id}.err","append":true,"umask":63,"stop_signal":2,"grace":5.0,"warn":{"signal":10,"before":60.0,"target":"main"},"fail_together":false,"notify":"true"},"rules":{"rerun":false,"preemptible":false},"comment":"größe","labels":[["origin","test"]],"attempts":[{"number":1,"slices":[{"node":"n1","procs":2,"cpus":4,"memory":2097152,"gpus":[[0,1000]],"consumed":[["licence",1]]}],"started_at":1800000000.0,"live":["n1"],"cpu_seconds":1.5,"steps":2,"comments":{"1":"epoch 3"}}],"launches":1}');
INSERT INTO "jobs" VALUES(5,NULL,NULL,'root','dependent','root','main','pending',NULL,'{"id":5,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"dependent","queue":"root","command":["true"],"program":{},"after":[{"kind":"failed","job":4}]}');
INSERT INTO "jobs" VALUES(6,NULL,NULL,'root','later','root','main','pending',NULL,'{"id":6,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"later","queue":"root","command":["true"],"program":{},"held":true,"begin":1800086400.0}');
INSERT INTO "jobs" VALUES(7,NULL,NULL,'root','array','root','main','running',NULL,'{"id":7,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"array","queue":"root","state":"running","command":["true"],"program":{},"array":{"indices":[[1,11,2]],"waiting":[[7,7,2]],"cap":2,"dropped":[[11,11,2]],"counts":{"pending":1,"running":2,"completed":1},"started_at":1800000000.0},"outcome":{"state":"cancelled","cause":"cancelled","message":"root cancelled it.","by":"root"}}');
INSERT INTO "jobs" VALUES(8,7,1,'root','array','root','main','completed',1800000000.0,'{"id":8,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"array","queue":"root","state":"completed","command":["true"],"program":{},"array_id":7,"index":1,"attempts":[{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"completed"},"ended_at":1800000000.0,"exit_code":0,"cpu_seconds":1.5,"peak_memory":4096,"slot":5}],"launches":1,"outcome":{"state":"completed"},"ended_at":1800000000.0}');
INSERT INTO "jobs" VALUES(9,7,3,'root','array','root','main','running',NULL,'{"id":9,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"array","queue":"root","state":"running","command":["true"],"program":{},"array_id":7,"index":3,"attempts":[{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"live":["n1"],"slot":6}],"launches":1}');
INSERT INTO "jobs" VALUES(10,7,5,'root','array','root','main','running',NULL,'{"id":10,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"array","queue":"root","state":"running","command":["true"],"program":{},"array_id":7,"index":5,"attempts":[{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"live":["n1"],"slot":7}],"launches":1}');
INSERT INTO "jobs" VALUES(11,7,9,'root','array','root','main','pending',NULL,'{"id":11,"user":"root","shape":{"partition":"main","cpus":1},"submitted_at":1800000000.0,"name":"array","queue":"root","command":["true"],"program":{},"held":true,"array_id":7,"index":9}');
CREATE TABLE records (
	kind TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
);
INSERT INTO "records" VALUES('cluster','settings','{"owner":"root","shared":true,"public_key":"pppppppppppppppppppppppppppppppppppppppp","secret_key":"ssssssssssssssssssssssssssssssssssssssss","local_endpoint":"ipc://@headway-4843ea10582b6150d7cee4b2","epoch":1,"config":"[cluster]\nlease = \"2h\"\n[queues.physics]\nweight = 3\n[attributes.licence]\nconsumable = true\ntotal = 4\n"}');
INSERT INTO "records" VALUES('node','n1','{"name":"n1","hardware":{"cpus":8,"memory":17179869184,"gpus":[{"model":"a100","memory":34359738368}]},"address":"127.0.0.1","key":"kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk","local":true,"incarnation":"boot","containment":"cgroup","reachable":true}');
INSERT INTO "records" VALUES('node','n2','{"name":"n2","hardware":{"cpus":2,"memory":1073741824},"number":1,"key":"llllllllllllllllllllllllllllllllllllllll","local":true,"service":"drained","reason":"a fan is loud"}');
INSERT INTO "records" VALUES('counter','job','11');
INSERT INTO "records" VALUES('counter','reservation','1');
INSERT INTO "records" VALUES('learned','usage/root','[0.0,1800000000.0]');
INSERT INTO "records" VALUES('learned','runtime/root/0/1/0','[0.0,0.0]');
INSERT INTO "records" VALUES('learned','runtime/root','[0.0,0.0]');
INSERT INTO "records" VALUES('learned','usage/physics','[0.0,1800000000.0]');
INSERT INTO "records" VALUES('reservation','1','{"id":1,"owner":"root","nodes":["n1"],"starts_at":1801000000.0,"ends_at":1801003600.0,"name":"repairs"}');
INSERT INTO "records" VALUES('credential','88348552deba951366909267f2e972f35ab602cc66c84b7af52722c43e9e1eac','{"kind":"token","user":"root","expires_at":1800086400.0}');
INSERT INTO "records" VALUES('credential','t&=Wl9AI5M/Wc6g=ZL)0(r0)ouM^0MWTYkx.Ou3(','{"kind":"invitation","user":null,"expires_at":1800003600}');
CREATE TABLE replies (
	request TEXT NOT NULL, 
	made_at DOUBLE NOT NULL, 
	result TEXT NOT NULL, 
	PRIMARY KEY (request)
);
INSERT INTO "replies" VALUES('root/first-try',1800000000.0,'{"ids":[4]}');
CREATE TABLE steps (
	job BIGINT NOT NULL, 
	attempt BIGINT NOT NULL, 
	number BIGINT NOT NULL, 
	ended_at DOUBLE, 
	record TEXT NOT NULL, 
	PRIMARY KEY (job, attempt, number)
);
INSERT INTO "steps" VALUES(4,1,1,1800000000.0,'{"number":1,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"outcome":{"state":"completed"},"ended_at":1800000000.0,"exit_code":0,"cpu_seconds":1.5,"peak_memory":4096,"job":4,"attempt":1,"name":"step","command":["true"],"program":{"runs":"per-process"},"shape":{"cpus":1}}');
INSERT INTO "steps" VALUES(4,1,2,NULL,'{"number":2,"slices":[{"node":"n1","procs":1,"cpus":1}],"started_at":1800000000.0,"live":["n1"],"job":4,"attempt":1,"name":"step","command":["true"],"program":{"runs":"per-process"},"shape":{"cpus":1}}');
CREATE INDEX jobs_by_end ON jobs (ended_at, id);
CREATE INDEX jobs_by_array ON jobs (array_id, task_index, id);
CREATE INDEX steps_by_end ON steps (ended_at);
CREATE INDEX replies_by_age ON replies (made_at);
COMMIT;
