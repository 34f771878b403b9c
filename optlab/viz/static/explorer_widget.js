// The explorer's entry point in Jupyter, where anywidget supplies the model.

import { showExplorer } from "./explorer.js";

export default { render: ({ model, el }) => showExplorer(model, el, { hasKernel: true }) };
