// The entry point of a network's figure in Jupyter, where anywidget supplies the model.

import { buildNetwork } from "./network.js";

export default {
  render({ model, el }) {
    const { root, stop } = buildNetwork(model);
    el.append(root);
    return stop;
  },
};
