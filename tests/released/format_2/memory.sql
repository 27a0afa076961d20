PRAGMA application_id = 1431194701;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE forgotten (
    request TEXT NOT NULL REFERENCES requests (id),
    id TEXT NOT NULL, serial INTEGER NOT NULL, successor TEXT,
    PRIMARY KEY (request, id)
) WITHOUT ROWID;
INSERT INTO "forgotten" VALUES('6783494b07daa1a3','bb9ce04fc6bc022f',1,NULL);
CREATE TABLE lineage (
    parent INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    child INTEGER NOT NULL REFERENCES memories ON DELETE CASCADE,
    PRIMARY KEY (parent, child)
) WITHOUT ROWID;
CREATE TABLE log (position INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
INSERT INTO "log" VALUES(1,'{"action": "add", "ids": ["bb9ce04fc6bc022f"], "time": "2026-12-30T04:50:19.198038+00:00"}','075e98ea750cb435af23e2f51941d0c643ac845e13ea12ef69edb790381b8d7c');
INSERT INTO "log" VALUES(2,'{"action": "add", "ids": ["5dc00470aa97bfda"], "time": "2026-12-30T04:50:19.211022+00:00"}','b35018c4fb83de38a8a5b12a173c7cd9484b70b83bf0a774ca7ea8519968666f');
INSERT INTO "log" VALUES(3,'{"action": "add", "ids": ["87054a34010bdf9a"], "time": "2026-12-30T04:50:19.215126+00:00"}','f704bb5b96651b02b118b2c04de652f9d88875bb1c8ddef8e6969947c80717b3');
INSERT INTO "log" VALUES(4,'{"action": "block", "ids": ["bb9ce04fc6bc022f"], "request": "6783494b07daa1a3", "selector": "d3b4953108672a75aa3f5bb837762abd", "time": "2026-12-30T04:50:19.222342+00:00"}','aa437959b33cca53e26d0022d0576ddaaeaadb597e2bbc8cbe8325c3d0831e37');
INSERT INTO "log" VALUES(5,'{"action": "remove", "count": 1, "request": "6783494b07daa1a3", "time": "2026-12-30T04:50:19.226711+00:00"}','cf75fa8d9baa3c0ba9a9406c7f06a61443c3f9f45b7a7935ae36338d742ff278');
INSERT INTO "log" VALUES(6,'{"action": "clear", "requests": ["6783494b07daa1a3"], "time": "2026-12-30T04:50:19.258126+00:00"}','ea469c664749543103c95801dd4759315e6e036568b54329eddb56539a7e32d2');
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
, folded_namespace TEXT);
INSERT INTO "memories" VALUES(2,'5dc00470aa97bfda','live','episode','Bram Tully','bramtully',NULL,NULL,NULL,'2026-12-30T04:50:19.210745+00:00',X'AD760898D255914EC65FB095C52C2C66','Bram drives Orla to the clinic.',NULL,X'CD3225AE75AD309A133008B2BEB4321E8CB35AB46CA3D1323EA949B53F2F633607B0DB9E1DB3DDA52BB00A2962A502AA302B3F27A73412B08C2AD5B19F30DEB4',NULL);
INSERT INTO "memories" VALUES(3,'87054a34010bdf9a','live','episode','users.ivo.pets','users.ivo.pets',NULL,NULL,'langgraph/"users"/"ivo"/"pets"/#"1"','2026-12-30T04:50:19.214702+00:00',X'6D47EEF203E505A6CB352AF2B7383C1A','newt','{"namespace": ["users", "ivo", "pets"], "key": "1", "value": {"pet": "newt"}, "created": null}',X'F633F82F429A48B6C3AA8D2747B3432DDB32A7AA0D351F2047282C2B50ADD0B442AFAEB14AB50E352731F82D37A1062D5EAF16AED82CDF2D0C3199A97F29FBB4','users.ivo.pets');
CREATE TABLE mentions (
    request TEXT NOT NULL REFERENCES requests (id), id TEXT NOT NULL, PRIMARY KEY (request, id)
) WITHOUT ROWID;
INSERT INTO "mentions" VALUES('6783494b07daa1a3','5dc00470aa97bfda');
CREATE TABLE repeats (digest BLOB, scope BLOB, PRIMARY KEY (digest, scope)) WITHOUT ROWID;
INSERT INTO "repeats" VALUES(X'00E7D18013486A122CCB69319B6CD6F0',X'1444CA748D878633E00007FFEC2D06FA');
INSERT INTO "repeats" VALUES(X'00E7D18013486A122CCB69319B6CD6F0',X'C4227AB7B4CA030FA818FAD3395CF86D');
INSERT INTO "repeats" VALUES(X'00E7D18013486A122CCB69319B6CD6F0',X'FCB8DD9A3E4B89E95A9FD757A021A0AD');
INSERT INTO "repeats" VALUES(X'9FAF373C5514B347D4DACFD5C799D99F',X'1444CA748D878633E00007FFEC2D06FA');
INSERT INTO "repeats" VALUES(X'9FAF373C5514B347D4DACFD5C799D99F',X'C4227AB7B4CA030FA818FAD3395CF86D');
INSERT INTO "repeats" VALUES(X'9FAF373C5514B347D4DACFD5C799D99F',X'FCB8DD9A3E4B89E95A9FD757A021A0AD');
INSERT INTO "repeats" VALUES(X'EE4B39AD69D271E403D6C8528E2175F0',X'1444CA748D878633E00007FFEC2D06FA');
INSERT INTO "repeats" VALUES(X'EE4B39AD69D271E403D6C8528E2175F0',X'C4227AB7B4CA030FA818FAD3395CF86D');
INSERT INTO "repeats" VALUES(X'EE4B39AD69D271E403D6C8528E2175F0',X'FCB8DD9A3E4B89E95A9FD757A021A0AD');
CREATE TABLE repeats_1 (digest BLOB, subject BLOB, PRIMARY KEY (digest, subject)) WITHOUT ROWID;
CREATE TABLE requests (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE, created TEXT NOT NULL, selector BLOB NOT NULL,
    -- 0 if it found nothing, and repeated no request that had.
    matched INTEGER NOT NULL,
    -- blocked, removed, vacuumed or done.
    stage TEXT NOT NULL,
    weights TEXT
);
INSERT INTO "requests" VALUES(1,'6783494b07daa1a3','2026-12-30T04:50:19.222166+00:00',X'D3B4953108672A75AA3F5BB837762ABD',1,'done',NULL);
CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
INSERT INTO "settings" VALUES('embedder','a function of the caller''s');
INSERT INTO "settings" VALUES('log head','ea469c664749543103c95801dd4759315e6e036568b54329eddb56539a7e32d2');
INSERT INTO "settings" VALUES('secret',X'C48AEA5043C6D015A7C10EE41228E56C137AF9CED16BE73E99D5C201133451E8');
INSERT INTO "settings" VALUES('width',32);
CREATE TABLE terms (term TEXT, serial INTEGER, PRIMARY KEY (term, serial)) WITHOUT ROWID;
INSERT INTO "terms" VALUES('bram',2);
INSERT INTO "terms" VALUES('clinic',2);
INSERT INTO "terms" VALUES('drives',2);
INSERT INTO "terms" VALUES('newt',3);
INSERT INTO "terms" VALUES('orla',2);
CREATE INDEX by_state ON memories (state, kind);
CREATE INDEX by_subject ON memories (folded_subject) WHERE folded_subject IS NOT NULL;
CREATE INDEX by_source ON memories (folded_source) WHERE folded_source IS NOT NULL;
CREATE INDEX by_key ON memories (key) WHERE key IS NOT NULL;
CREATE INDEX by_wording ON memories (wording);
CREATE INDEX by_child ON lineage (child);
CREATE INDEX by_stage ON requests (stage);
CREATE INDEX by_id ON forgotten (id);
CREATE INDEX by_namespace ON memories (folded_namespace) WHERE folded_namespace IS NOT NULL;
CREATE INDEX by_selector ON requests (selector)
;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('memories',3);
COMMIT;
