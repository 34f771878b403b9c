// A figure as a cell's output in JupyterLab, which saves an output's HTML but not a widget's model.
// So the output is HTML. It shows the widget if the kernel has that, and otherwise the copy that it holds.

import { element } from "./dom.js";

/** As long as this, in milliseconds, an output waits for its widget before it shows its copy. */
const PATIENCE = 1500;
const COPY_NOTE = "This copy was saved with the notebook. Run the cell to connect the figure to Python.";

// Each widget and each output brings its own copy of this module. They meet here.
globalThis.optlabWidgets ??= new Map();

/** An anywidget that also offers itself to outputs. anywidget initializes it even if it has no view. */
export function offeredToOutputs({ render }) {
  function initialize({ model }) {
    // The key comes after the figure's other traits, so by then there is something to draw.
    function offer() {
      const key = model.get("_output_key");
      if (!key) return;
      optlabWidgets.set(key, { model, render });
      dispatchEvent(new Event(key));
    }
    model.on("change:_output_key", offer);
    offer();
    return () => optlabWidgets.delete(model.get("_output_key"));
  }
  return { initialize, render };
}

/** Make every element named `tag` show the widget with this key, or else what `mountCopy(node)` draws. */
export function defineOutput(tag, key, mountCopy) {
  class Output extends HTMLElement {
    #stop;
    #timer;

    #showWidget = () => {
      const widget = optlabWidgets.get(key);
      // A notebook that is closed leaves its models behind, with no kernel.
      if (!widget || widget.model.widget_manager?.kernel === null) return false;
      clearTimeout(this.#timer);
      this.#stop?.();
      this.replaceChildren();
      this.#stop = widget.render({ model: widget.model, el: this });
      return true;
    };

    #showCopy = () => {
      this.replaceChildren();
      mountCopy(this);
      this.append(element("div", { class: "optlab-copy-note" }, COPY_NOTE));
    };

    connectedCallback() {
      addEventListener(key, this.#showWidget);
      if (this.#showWidget() || this.querySelector(".optlab-copy-note")) return;
      this.replaceChildren("Loading the figure…");
      this.#timer = setTimeout(this.#showCopy, PATIENCE);
    }

    disconnectedCallback() {
      removeEventListener(key, this.#showWidget);
      clearTimeout(this.#timer);
      this.#stop?.();
      this.#stop = null;
    }
  }
  if (!customElements.get(tag)) customElements.define(tag, Output);
}
