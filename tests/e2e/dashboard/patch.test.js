import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { readPatchPart } from "../../../dashboard/src/model/patch.ts";
import { size } from "../../../dashboard/src/model/size.ts";
import { Random } from "../../soak/random.ts";
import { Sandbox } from "../cli/support/index.js";

const NAMES = ["a", "a b", "end ", "x b/y", 'q"', "t\tab", "n\nl", "é日本", "b\\\\s", "@@ -1"];
const LINES = ["", "a", "b\r", "\r", "-- a/x", "++ b/x", "@@ -1 +1 @@", "diff --git a/x b/x"];
LINES.push("\\ No newline", "- ", "é\u2028@@ x", "GIT binary patch", "\tc ");

/** Has git make the patch between two random folders. */
function randomPatch(t, random) {
  const box = new Sandbox(t);
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  const git = (...args) => execFileSync("git", args, { cwd: box.folder, env, stdio: "pipe" });
  const line = () => random.pick(LINES);
  const text = (lines) => lines.join("\n") + random.pick(["\n", "\n", ""]);
  git("init");
  execFileSync("mkdir", [box.path("x b")]);
  const files = new Map();
  for (const name of NAMES) {
    const lines = Array.from({ length: random.between(1, 40) }, line);
    const changed = [...lines.map((old) => (random.percent(10) ? line() : old)), "new"];
    files.set(name, { before: text(lines), after: text(changed) });
  }
  const [before, after] = ["before", "after"].map((side) => {
    for (const [name, file] of files) box.write(name, file[side]);
    git("add", "--all");
    return String(git("write-tree")).trim();
  });
  return { files, bytes: git("diff-tree", "-p", "--binary", "-M", before, after) };
}

function readInParts(bytes, partBytes) {
  const files = [];
  for (let offset = 0; offset !== undefined; ) {
    const part = readPatchPart(bytes.subarray(offset, offset + partBytes), offset, bytes.length);
    assert.ok(part.next === undefined || part.next > offset);
    files.push(...part.files);
    offset = part.next;
  }
  return files;
}

test("each line of git's patch has its number in the file, however the patch is cut", (t) => {
  let cuts = 0;
  for (let seed = 0; seed < 8; seed++) {
    const random = new Random(`patch ${seed}`);
    const { files, bytes } = randomPatch(t, random);
    const whole = readInParts(bytes, bytes.length);
    assert.deepEqual(whole.map(({ path }) => path).sort(), NAMES.toSorted());
    for (const { path, lines, added, removed, lacks, binary } of whole) {
      const [before, after] = Object.values(files.get(path)).map((text) =>
        text.replace(/\n$/, "").split("\n"),
      );
      assert.deepEqual([lacks, binary], [undefined, false]);
      if (files.get(path).before) assert.equal(added - removed, after.length - before.length);
      for (const { text, oldNumber, newNumber } of lines) {
        if (oldNumber) assert.equal(text, before[oldNumber - 1]);
        if (newNumber) assert.equal(text, after[newNumber - 1]);
      }
    }

    // Half of a part has to hold a file's header, as half of the page's 4 MiB does.
    for (let partBytes = 400; partBytes < 900; partBytes += random.between(1, 9)) {
      const found = readInParts(bytes, partBytes);
      assert.equal(found.length, whole.length);
      for (const [i, file] of found.entries()) {
        if (!file.lacks) assert.deepEqual(file, whole[i]);
        else assert.deepEqual([file.lacks, file.path], ["cut", whole[i].path]);
        if (file.lacks) cuts++;
        const kept = file.lines.slice(0, -1);
        assert.deepEqual(kept, whole[i].lines.slice(0, kept.length));
      }
    }
  }
  assert.ok(cuts > 0);
});

test("a damaged patch is read as far as it goes, and nothing throws", (t) => {
  const random = new Random("damage");
  const { bytes } = randomPatch(t, random);
  let malformed = 0;
  for (let round = 0; round < 500; round++) {
    const damaged = Buffer.from(bytes);
    for (let i = 0; i < 20; i++) {
      damaged[random.between(0, bytes.length - 1)] = random.pick([0, 10, 32, 34, 45, 64, 92, 255]);
    }
    for (const file of readInParts(damaged, random.between(30, bytes.length))) {
      assert.equal(typeof file.path, "string");
      assert.equal(file.added, file.lines.filter(({ kind }) => kind === "added").length);
      if (file.lacks === "malformed") malformed++;
    }
  }
  assert.ok(malformed > 0);
});

test("sizes", () => {
  const sizes = [0, 1023, 1024, 1536, 2 ** 20 - 1, 20.4 * 2 ** 20, 5 * 2 ** 30];
  const expected = ["0 B", "1023 B", "1 KiB", "1.5 KiB", "1 MiB", "20 MiB", "5 GiB"];
  assert.deepEqual(sizes.map(size), expected);
});
