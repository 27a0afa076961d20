PRAGMA application_id = 1431194701;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE forgotten (
    request TEXT NOT NULL REFERENCES requests (id),
    id TEXT NOT NULL, serial INTEGER NOT NULL, successor TEXT,
    PRIMARY KEY (request, id)
) WITHOUT ROWID;
INSERT INTO "forgotten" VALUES('c4ddbf04e25034b4','7464018894e5c69d',3,NULL);
INSERT INTO "forgotten" VALUES('c4ddbf04e25034b4','94b645a81d5346c7',1,NULL);
CREATE TABLE lineage (
    parent INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    child INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (parent, child)
) WITHOUT ROWID;
INSERT INTO "lineage" VALUES(2,4);
CREATE TABLE log (position INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
INSERT INTO "log" VALUES(1,'{"action": "add", "ids": ["94b645a81d5346c7"], "time": "2026-12-29T15:53:52.986590+00:00"}','043cddfb973d057cf5469056d8b316e6a7355ffdb1648df3acf70ada6d76b2f3');
INSERT INTO "log" VALUES(2,'{"action": "add", "ids": ["0b496e1bb85c85d5"], "time": "2026-12-29T15:53:52.988159+00:00"}','7945354af8d322290a12c0085997d49630f1247d650d191efb454a4fb0f84425');
INSERT INTO "log" VALUES(3,'{"action": "add", "ids": ["7464018894e5c69d"], "time": "2026-12-29T15:53:52.991660+00:00"}','1bc8d368137fa00f867a13c13af55bc2192a6ebcdf89c8fccd198b7edd344c22');
INSERT INTO "log" VALUES(4,'{"action": "add", "ids": ["3488edbef4f7c81c"], "time": "2026-12-29T15:53:52.992564+00:00"}','485a84f42361b3f1460be0320c966344f6313492710d6a85950e068e6eb6b705');
INSERT INTO "log" VALUES(5,'{"action": "block", "ids": ["94b645a81d5346c7", "7464018894e5c69d"], "request": "c4ddbf04e25034b4", "selector": "301e3cc61536f80db9fd23067bb731c1", "time": "2026-12-29T15:53:52.994238+00:00"}','f3f0fefca3ca7240ce53136b712cf2f1c3e21e575ae76f384b13184e92adb747');
INSERT INTO "log" VALUES(6,'{"action": "remove", "count": 2, "request": "c4ddbf04e25034b4", "time": "2026-12-29T15:53:52.999539+00:00"}','a46efd208d66a1b134c3ad423798137443f38a1cdda9ef2ebeec2aa668b5d888');
INSERT INTO "log" VALUES(7,'{"action": "clear", "requests": ["c4ddbf04e25034b4"], "time": "2026-12-29T15:53:53.004339+00:00"}','04a647d6476e1be0daf3ad9de095d8fb1b8e3bc32d8f1f5f953753f401a7bb48');
CREATE TABLE memories (
    -- Never reused, and always above its sources'.
    serial INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- live, replaced (emptied by a write to its key), or else blocked: going, stale (to be
    -- written anew if it can be) or held (until the weights have forgotten it).
    state TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT, folded_subject TEXT, source TEXT, folded_source TEXT, key TEXT,
    created TEXT NOT NULL,
    wording BLOB, text TEXT NOT NULL, data TEXT, vector BLOB
);
INSERT INTO "memories" VALUES(2,'0b496e1bb85c85d5','live','episode','Bram','bram','chat-7','chat-7','hobby','2026-12-29T15:53:52.988022+00:00',X'FC3ADB4D7BFDB1F94DB5675C29C537F1','Bram Tully keeps bees in Zürich.','{"hives": 3}',X'EB2BDE2AA3350EADB6AC41B6A8A8B8A5DB831CB09124C121B434992C5CB4A926132D68341C2E52ACE9B0D3AE2F29BDB6AA2CD9B543310828E3AC882D6130AF2E');
INSERT INTO "memories" VALUES(4,'3488edbef4f7c81c','live','summary',NULL,NULL,NULL,NULL,NULL,'2026-12-29T15:53:52.992497+00:00',X'4B433535CC4AB54CFCF11C5D451A6E93','Bram has a hobby.',NULL,X'3A3225ADEEAB3492BEB2D5305BB1AE2E2EB21C3098B196AD7A2E7C24E8B39531E0B302B033B66EA5D4B469A910A5D4302B30362037B41DA694B604AF29286432');
CREATE TABLE repeats (digest BLOB, subject BLOB, PRIMARY KEY (digest, subject)) WITHOUT ROWID;
INSERT INTO "repeats" VALUES(X'7818450249EA13597214310D48D78BC7',X'');
INSERT INTO "repeats" VALUES(X'79CF9042A719CAB98C67D24768E33E05',X'');
INSERT INTO "repeats" VALUES(X'B485D99E5C4665D77D31E372E98BE115',X'');
CREATE TABLE requests (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE, created TEXT NOT NULL, selector BLOB NOT NULL,
    process INTEGER NOT NULL,
    -- blocked, removed, vacuumed or done.
    stage TEXT NOT NULL,
    weights TEXT
);
INSERT INTO "requests" VALUES(1,'c4ddbf04e25034b4','2026-12-29T15:53:52.994115+00:00',X'301E3CC61536F80DB9FD23067BB731C1',15323,'done',NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO "settings" VALUES('embedder','a function of the caller''s');
INSERT INTO "settings" VALUES('log head','04a647d6476e1be0daf3ad9de095d8fb1b8e3bc32d8f1f5f953753f401a7bb48');
INSERT INTO "settings" VALUES('secret',X'589CBCA6C51B25E28CA495BA1096C9E29E7E5AB1CB722019AF6AB0535A76F992');
INSERT INTO "settings" VALUES('width',32);
CREATE TABLE terms (term TEXT, serial INTEGER, PRIMARY KEY (term, serial)) WITHOUT ROWID;
INSERT INTO "terms" VALUES('bees',2);
INSERT INTO "terms" VALUES('bram',2);
INSERT INTO "terms" VALUES('bram',4);
INSERT INTO "terms" VALUES('hobby',4);
INSERT INTO "terms" VALUES('keeps',2);
INSERT INTO "terms" VALUES('tully',2);
INSERT INTO "terms" VALUES('zurich',2);
CREATE INDEX by_state ON memories (state, kind);
CREATE INDEX by_subject ON memories (folded_subject) WHERE folded_subject IS NOT NULL;
CREATE INDEX by_source ON memories (folded_source) WHERE folded_source IS NOT NULL;
CREATE INDEX by_key ON memories (key) WHERE key IS NOT NULL;
CREATE INDEX by_wording ON memories (wording);
CREATE INDEX by_child ON lineage (child);
CREATE INDEX by_stage ON requests (stage);
CREATE INDEX by_id ON forgotten (id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('memories',4);
COMMIT;
