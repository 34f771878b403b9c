// What the explorer and live figures share: their model, and drawing at most once a frame.

import { element, setText } from "./dom.js";

/** What stands for the widget's model in a page with no kernel. */
export function plainModel(values) {
  const events = new EventTarget();
  return {
    get: (trait) => values[trait],
    set(trait, value) {
      values[trait] = value;
      events.dispatchEvent(new Event(`change:${trait}`));
    },
    on: (event, listener) => events.addEventListener(event, listener),
    off: (event, listener) => events.removeEventListener(event, listener),
    save_changes() {},
  };
}

export function setTraits(model, values) {
  for (const [trait, value] of Object.entries(values)) model.set(trait, value);
  // Talking to the kernel makes JupyterLab busy, so that waits until the frame is on the screen.
  requestAnimationFrame(() => setTimeout(() => model.save_changes(), 5));
}

/** The page's own text colour, and the background that goes with it. */
function themeOf(node) {
  const ink = getComputedStyle(node).color;
  const [r, g, b] = ink.match(/[\d.]+/g).map(Number);
  const dark = 0.3 * r + 0.59 * g + 0.11 * b > 128;
  return { dark, ink: dark ? "#e8e8e8" : "#222222", paper: dark ? "#17191c" : "#ffffff" };
}

/**
 * Call `draw(theme)` whenever one of the traits, the theme, the pixel density or the size of `root`
 * or of one of `parts` has changed. A value that Python refused is reported above the figure. Returns { redraw, stop }.
 */
export function keepDrawn(draw, model, traits, root, parts = []) {
  const watched = [...traits, "_refused"];
  const refused = element("p", { class: "optlab-fault optlab-refused", role: "alert" });
  let pending = null;
  function frame() {
    pending = null;
    if (!root.clientWidth) return;
    const theme = themeOf(root);
    root.classList.toggle("optlab-dark", theme.dark);
    setText(refused, model.get("_refused"));
    if (!refused.textContent) refused.remove();
    else if (!refused.parentNode) root.prepend(refused);
    draw(theme);
  }
  function redraw() {
    pending ??= requestAnimationFrame(frame);
  }
  const [sizes, themes] = [new ResizeObserver(redraw), new MutationObserver(redraw)];
  const scheme = matchMedia("(prefers-color-scheme: dark)");
  for (const trait of watched) model.on(`change:${trait}`, redraw);
  for (const node of [root, ...parts]) sizes.observe(node);
  for (const node of [document.documentElement, document.body]) themes.observe(node, { attributes: true });
  scheme.addEventListener("change", redraw);
  addEventListener("resize", redraw);
  function stop() {
    for (const trait of watched) model.off(`change:${trait}`, redraw);
    sizes.disconnect();
    themes.disconnect();
    scheme.removeEventListener("change", redraw);
    removeEventListener("resize", redraw);
    cancelAnimationFrame(pending);
  }
  return { redraw, stop };
}
