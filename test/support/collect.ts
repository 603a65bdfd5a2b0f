/** `Array.fromAsync`, which Node 20 lacks. */
export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}
