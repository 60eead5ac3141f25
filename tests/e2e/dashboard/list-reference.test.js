import assert from "node:assert/strict";
import { test } from "node:test";
import { readWanted, unquoted } from "../../../dashboard/src/list/reference.ts";

const ID = "run_0123456789abcdef0123456789abcdef01234567";

test("an id means the same however it was copied", () => {
  for (const text of [
    ` ${ID}\n`,
    `"${ID}",`,
    `\`${ID}\`:`,
    `\ufeff“${ID}”.\u200b`,
    ID.toUpperCase(),
    `runs/${ID}`,
    `#/runs/${ID}`,
    `<https://e.test/a/#/runs/${ID}/>`,
    `https://e.test/#/runs/${ID}?token=t`,
    `https://e.test/#/runs/${ID}\\?token\\=t`,
    `localhost:8787/runs/${ID}/stream?token=t`,
    `https://e.test/_agent/${ID}`,
    `https://mail.test/?url=${encodeURIComponent(`https://e.test/#/runs/${ID}?token=t`)}`,
  ]) {
    assert.deepEqual(readWanted(text), { runId: ID }, text);
  }
});

test("an id without its prefix may be a name too, and other text is kept as typed", () => {
  const digits = ID.slice(4).toUpperCase();
  assert.deepEqual(readWanted(` ${digits} `), { runId: ID, orText: digits });
  for (const text of ["", "Fix (CI)", "https://e.test/issues/7", "jobs/run_7", `${ID}0`]) {
    assert.deepEqual(readWanted(` ${text} `), { text });
  }
  assert.equal(unquoted(' "a b", '), "a b");
  assert.equal(unquoted('"."'), "");
});

test("no mangling of a link makes its token a search, or gives a malformed id", () => {
  const pieces = ["http://e.test", "/", "#", "runs", "run_", ID, ID.slice(4), "é", "\\", "%", " "];
  const tokens = ["?token=SECRET", "\\?token\\=SECRET", "%3Ftoken%3DSECRET", "&TOKEN=SECRET"];
  let seed = 1;
  const below = (bound) => {
    seed = (seed * 48271) % 2147483647;
    return seed % bound;
  };
  const noise = () => Array.from({ length: below(6) }, () => pieces[below(pieces.length)]).join("");
  for (let n = 0; n < 5000; n++) {
    const text = noise() + tokens[below(tokens.length)] + noise();
    const wanted = readWanted(text);
    assert.doesNotMatch(JSON.stringify(wanted), /SECRET/i, text);
    assert.ok(wanted.error || /^run_[\da-f]{40}$/.test(wanted.runId), text);
  }
});
