// dynalite's own command, with a leak mended and quicker requests.
import { createRequire } from "node:module";
import { LRUCache } from "lru-cache";

const fromDynalite = createRequire(createRequire(import.meta.url).resolve("dynalite"));
const { prototype } = fromDynalite("level").Level;

// It ends a query with `return()`, which Level's iterators lack, so each one would stay open and pin
// the memory and the files that it could see.
for (const method of ["keys", "values"]) {
  const open = prototype[method];
  prototype[method] = function (options: unknown) {
    const iterator = open.call(this, options);
    return Object.assign(iterator, { return: () => iterator.close() });
  };
}

// Each request reads two or three keys, which takes less time than handing them to a thread.
prototype._get = async function (key: unknown, options: unknown) {
  return this._getSync(key, options);
};

// A log's appends all have one condition, and parsing it is a fifth of their cost. One that has no
// placeholders always means the same.
const conditions = fromDynalite("./db/conditionParser.js");
const { parse } = conditions;
const parsed = new LRUCache<string, object, object>({
  max: 100,
  memoMethod: (text, _stale, { context }) => parse(text, context),
});
conditions.parse = (text: string, context: object) =>
  /[#:]/.test(text) ? parse(text, context) : parsed.memo(text, { context });

fromDynalite("./cli.js");
