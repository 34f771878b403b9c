// A live figure's entry point in a page with no kernel.

import { showLive } from "./live.js";
import { plainModel } from "./widget.js";

export function mount(el, values) {
  showLive(plainModel(values), el, false);
}
