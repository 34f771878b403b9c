// The explorer: reads the model, computes the runs that changed, and redraws once a frame.

import { controlsOf, handedOver } from "./addons.js";
import { cards } from "./cards.js";
import { element, setText } from "./dom.js";
import { formulaWindow } from "./formula_window.js";
import { FORMULA, groundBar, groundKeeper } from "./ground.js";
import { isStale, runner } from "./runs.js";
import { savingButtons } from "./saving.js";
import { explorerSource, snippet } from "./snippet.js";
import { rulePanel, stage } from "./stage.js";
import { stateAt } from "./state.js";
import { transport } from "./transport.js";
import { tuner } from "./tuning.js";
import { keepDrawn, setTraits } from "./widget.js";

function noteOn(parts, hasKernel) {
  const reasons = [...new Set(parts.map((part) => part.kernel).filter(Boolean))];
  if (!reasons.length) return "";
  const head = hasKernel
    ? "Computed in the kernel, so it follows the sliders more slowly."
    : "Computed in the kernel before this page was saved, so the settings that it depends on are fixed.";
  return [head, ...reasons].join(" ");
}

/** What the parts of a figure share: its settings, and the ways to change them. */
function figureOf(model, spec, host, memory) {
  const get = (trait) => model.get(trait);
  const groundNow = groundKeeper(spec, get);
  const leap = host.leap ?? (() => {});

  function set(values) {
    const followsEnd = "steps" in values && get("playhead") >= Math.min(get("steps"), values.steps);
    setTraits(model, followsEnd ? { ...values, playhead: values.steps } : values);
  }

  /** A kernel answers with a new spec. Without one, the host has the version or can load it. */
  async function chooseVersion(track, like) {
    if (host.hasKernel) return set({ [track.menu[0].trait]: like });
    const other = await host.versionOf(track, like);
    const { tracks } = get("_spec");
    const old = tracks.find((each) => each.label === track.label);
    if (!other || !old) return memory.redraw();
    leap();
    set(handedOver(old, other, get));
    model.set("_spec", { ...get("_spec"), tracks: tracks.map((each) => (each === old ? other : each)) });
  }

  return {
    get,
    set,
    leap,
    groundNow,
    unfolded: memory.unfolded,
    hasMap: spec.panels.includes("path"),
    canVary: (track) => host.hasKernel || Boolean(track.program && groundNow().f),
    chooseVersion: host.hasKernel || host.versionOf ? chooseVersion : null,
    choose: host.choose ?? set,
    fitting: formulaWindow({ get, set }, memory),
  };
}

/** The figure for the model's present spec. */
function buildExplorer(model, host, memory) {
  const spec = model.get("_spec");
  const figure = figureOf(model, spec, host, memory);
  const { get, groundNow, canVary } = figure;
  const canShow = (name) => spec.tracks.every(canVary) && (host.hasKernel || !spec.landscapes[name].kernel);
  const bar = groundBar(spec, Object.keys(spec.landscapes).filter(canShow), figure);
  const player = transport(get, figure.set);
  const [shown, inputs] = [stage(spec, figure, player.scrub), cards(spec, figure)];
  const rule = rulePanel(figure.hasMap, memory);
  const tunable = spec.tracks.filter((track) => track.rate && canVary(track));
  const tuning = tuner(spec, tunable, figure);
  const code = snippet(() => explorerSource(spec, get, groundNow().letters));
  const saving = savingButtons(shown.panels, () => scene);
  const buttons = [tunable.length ? tuning.button : "", code.button, ...saving];
  const actions = element("div", { class: "optlab-actions" }, ...buttons, tuning.status, rule.button);
  const note = element("p", { class: "optlab-note", role: "note" });
  const parts = [bar.node, shown.node, player.node, actions, code.panel, note, rule.node];
  const layout = element(
    "div",
    { class: "optlab-layout" },
    element("div", { class: "optlab-main" }, ...parts),
    inputs.node,
  );
  const root = element("div", { class: "optlab optlab-explorer" }, layout);
  const compute = runner(spec, get);
  let scene;

  function draw(theme) {
    const ground = groundNow();
    const [runs, steps] = [compute(ground), get("steps")];
    const isWaiting = host.hasKernel && (isStale(spec, get) || get("_tuning").length > 0);
    if (!isWaiting) figure.fitting.follow(get("problem") === FORMULA ? get("f") : null, ground.landscape, runs);
    const playhead = Math.min(get("playhead"), steps);
    const run = runs.find(({ track }) => track.label === get("chosen")) ?? runs.at(-1);
    scene = { ...ground, runs, steps, playhead, theme, terrain: spec.terrain, firstCamera: spec.view.camera };
    Object.assign(scene, { chosen: run.track, state: stateAt(run, playhead), cut: get("cut") ?? Infinity });
    for (const trait of ["start", "noise", ...Object.keys(spec.view)]) scene[trait] = get(trait);

    // Canvases read their sizes, so they go before anything that would force a new layout.
    shown.draw(scene, isWaiting);
    rule.draw(scene);
    root.classList.toggle("optlab-stale", isWaiting);
    for (const button of saving) button.toggleAttribute("disabled", isWaiting);
    setText(note, noteOn([ground.landscape, ...spec.tracks], host.hasKernel));
    player.refresh(playhead, steps);
    inputs.refresh(new Set(runs.flatMap((each) => each.idle ?? [])));
    for (const part of [bar, code, tuning]) part.refresh();
  }

  const own = spec.tracks.flatMap(controlsOf).map((control) => control.trait);
  const traits = new Set([...spec.traits, ...own, "_computed", "_tuning"]);
  const { redraw, stop } = keepDrawn(draw, model, [...traits], root, shown.sized);
  memory.redraw = redraw;
  // The cards take their room at once, so that a page does not jump when its figure is built again.
  inputs.refresh(new Set());
  bar.refresh();
  return { root, stop: () => [stop, player.stop, tuning.stop].map((end) => end()) };
}

/**
 * Draw the figure in `el`, and again whenever its spec changes. Returns the function that takes it down.
 *
 * The `host` may have: `hasKernel`; `versionOf(track, like)`, which gives a track or null; `choose(values)`, to set
 * another landscape itself; `leap()`, to be told just before a change that is worth going back from; and `memory`,
 * in which it sets `fittedFor` to a formula that needs no window fitted.
 */
export function showExplorer(model, el, host) {
  const memory = Object.assign(host.memory ?? {}, { unfolded: new Set(), fitted: null });
  let built = null;
  function build() {
    const focused = built?.root.contains(document.activeElement) ? document.activeElement : null;
    const height = built?.root.offsetHeight ?? 0;
    const old = built;
    old?.stop();
    built = buildExplorer(model, host, memory);
    built.root.style.minHeight = `${height}px`;
    requestAnimationFrame(() => requestAnimationFrame(() => built.root.style.removeProperty("min-height")));
    if (old) old.root.replaceWith(built.root);
    else el.append(built.root);
    const nameOf = (node) => node.getAttribute("aria-label") ?? node.parentNode.textContent;
    const twin =
      focused && [...built.root.querySelectorAll(focused.tagName)].find((x) => nameOf(x) === nameOf(focused));
    twin?.focus({ preventScroll: true });
  }
  build();
  model.on("change:_spec", build);
  return () => {
    model.off("change:_spec", build);
    built.stop();
  };
}
