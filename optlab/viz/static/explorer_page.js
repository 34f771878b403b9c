// The explorer's entry point in a page with no kernel.

import { showExplorer } from "./explorer.js";
import { plainModel } from "./widget.js";

export function mount(el, values) {
  showExplorer(plainModel(values), el, false);
}
