export { type EmbeddedCoppice, type EmbedOptions, embed } from "./embed.js";
