// The explorer's entry point in a page with no kernel.

import { showExplorer } from "./explorer.js";
import { plainModel } from "./widget.js";

export function mount(el, values) {
  const hasVersions = Object.keys(values._versions).length > 0;
  const versionOf = (track, like) => values._versions[track.label][like];
  showExplorer(plainModel(values), el, { hasKernel: false, versionOf: hasVersions ? versionOf : null });
}
