import { uniformInt } from "pure-rand/distribution/uniformInt";
import { mersenne } from "pure-rand/generator/mersenne";

/** The same choices for the same seed. */
export function seeded(seed) {
  const generator = mersenne(seed);
  const int = (least, most) => uniformInt(generator, least, most);
  return {
    int,
    chance: (share) => int(0, 999_999) < share * 1e6,
    pick: (choices) => choices[int(0, choices.length - 1)],
  };
}
