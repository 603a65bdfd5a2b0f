import { loadModule } from "./load-module.js";

export default (await loadModule("jobs")).runJob;
