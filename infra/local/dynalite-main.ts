// dynalite's own command, with a leak mended. It ends a query with `return()`, which Level's
// iterators lack, so each one stays open and pins the memory and the files that it could see.
import { createRequire } from "node:module";

const fromDynalite = createRequire(createRequire(import.meta.url).resolve("dynalite"));
const { prototype } = fromDynalite("level").Level;

for (const method of ["keys", "values"]) {
  const open = prototype[method];
  prototype[method] = function (options: unknown) {
    const iterator = open.call(this, options);
    return Object.assign(iterator, { return: () => iterator.close() });
  };
}

fromDynalite("./cli.js");
