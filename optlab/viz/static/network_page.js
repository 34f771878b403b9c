// The entry point of a network's figure in a page with no kernel.

import { buildNetwork } from "./network.js";
import { plainModel } from "./widget.js";

export function mount(el, values) {
  el.append(buildNetwork(plainModel(values)).root);
}
