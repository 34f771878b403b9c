// What the playground adds above its figure: its pages, picking optimizers, and copying the link.

import { copyText, element } from "./dom.js";
import { listedOf } from "./playground_state.js";

const MOST_FAULTS = 5;

/** Take the theme that the reader chose in the book, which keeps it under this key. */
export function followBook() {
  try {
    const mode = localStorage.getItem("mode");
    if (mode === "dark" || mode === "light") document.documentElement.style.colorScheme = mode;
  } catch (error) {
    console.debug(error); // Storage can be switched off.
  }
}

/** The playground's pages, with this one marked. */
function pageTabs({ pages, page }) {
  const tab = ([name, href]) => element("a", name === page ? { "aria-current": "page" } : { href }, name);
  return element("nav", { class: "optlab-tabs", "aria-label": "what to optimize" }, ...Object.entries(pages).map(tab));
}

export function playgroundBar(catalog, { add, edit, remove, reset, link }) {
  const options = Object.entries(catalog.optimizers).map(([name, title]) => element("option", { title }, name));
  const prompt = element("option", { value: "" }, "Choose an optimizer…");
  const summary = element("span", { class: "optlab-summary" });
  const full = `Only ${catalog.styles.length} optimizers fit. Remove one to add another.`;
  const describe = () => (summary.textContent = adder.disabled ? full : (catalog.optimizers[select.value] ?? ""));
  const select = element("select", { "aria-label": "optimizer to add", onchange: describe }, prompt, ...options);
  const button = (text, onclick, more = {}) => element("button", { type: "button", onclick, ...more }, text);
  const adder = button("Add", () => (select.value ? add(select.value) : select.focus()));
  const hint = { title: "Change the code of the optimizer in the menu, or else of the run that the legend has picked" };
  const editor = catalog.editing ? button("Edit the rule", () => edit(select.value), hint) : "";
  const chips = element("div", { class: "optlab-chips" });
  const notice = element("p", { class: "optlab-note", role: "alert" });
  const status = element("span", { role: "status" });
  const address = element("input", { type: "text", readonly: "", "aria-label": "link to these settings" });
  const shared = element("div", { class: "optlab-row optlab-shared", hidden: "" }, address, status);

  async function copy() {
    [shared.hidden, address.value] = [false, link()];
    status.textContent = await copyText(address.value, () => address.select());
  }

  // The link lies over the page, so that nothing shifts as it comes and goes. A press elsewhere puts it away.
  const copier = button("Copy link", copy);
  addEventListener("pointerdown", ({ target }) => (shared.hidden ||= !shared.contains(target)));
  const home = catalog.home ? element("a", { href: catalog.home }, "Book") : "";
  const title = element("h1", {}, "optlab playground");
  const node = element(
    "div",
    { class: "optlab optlab-bar" },
    element(
      "div",
      { class: "optlab-row optlab-top" },
      title,
      pageTabs(catalog),
      home,
      button("Reset", reset),
      copier,
      shared,
    ),
    element("div", { class: "optlab-row" }, select, adder, editor, chips, summary),
    notice,
  );
  return {
    node,
    showTracks(tracks) {
      const listed = listedOf(tracks);
      const hadFocus = chips.contains(document.activeElement) || document.activeElement === adder;
      const chip = (track) => {
        const { label, colour } = track;
        // The second click of a double click would land on the next chip.
        const node = button(`${label} ×`, (event) => event.detail < 2 && remove(track), {
          "aria-label": `Remove ${label}`,
          class: "optlab-chip",
        });
        node.style.borderLeftColor = colour;
        node.disabled = listed.length === 1 && track === listed[0];
        return node;
      };
      chips.replaceChildren(...tracks.map(chip));
      adder.disabled = listed.length === catalog.styles.length;
      describe();
      if (hadFocus && (document.activeElement !== adder || adder.disabled)) select.focus();
    },
    showFaults(head, faults, retry = null) {
      const more = faults.length > MOST_FAULTS ? [`And ${faults.length - MOST_FAULTS} more.`] : [];
      notice.textContent = faults.length ? [head, ...faults.slice(0, MOST_FAULTS), ...more].join(" ") : "";
      if (retry && faults.length) notice.append(" ", button("Try again", retry));
    },
    /** The link on show is no longer the page's. */
    outdate: () => (shared.hidden = true),
  };
}
