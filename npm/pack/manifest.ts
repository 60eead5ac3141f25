// Prints the packed package's package.json. The one in the repository points at the TypeScript
// source, which Node does not run from inside node_modules.
import source from "../package.json" with { type: "json" };

const exports = Object.entries(source.exports).map(([name, target]) => {
  const stem = typeof target === "string" ? `./dist/${target.slice(2, -3)}` : "./worker/index";
  return [name, { types: `${stem}.d.ts`, default: `${stem}.js` }];
});

console.log(JSON.stringify({ ...source, exports: Object.fromEntries(exports) }, null, 2));
