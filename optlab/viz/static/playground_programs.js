// The playground's optimizers. Each version has a script of its own, which is loaded when it is picked.

import { element } from "./dom.js";

const loadingPrograms = new Map();
const loadedPrograms = new Map();

const sourceFor = ({ name, like, size }) => `programs/${name}-${like}-${size}.js`;

export const isLoaded = (wanted) => loadedPrograms.has(sourceFor(wanted));

/** Load a version of an optimizer, traced for a parameter of `size` entries, or for the "network". */
export const loadProgram = (wanted) => loadScript(sourceFor(wanted));

/** Wait for things that are loading, and say what went wrong with any. */
export async function loadFaults(loading) {
  const failures = (await Promise.allSettled(loading)).filter((result) => result.reason);
  return [...new Set(failures.map((result) => result.reason.message))];
}

/** An optimizer's Python for the editor: its `source`, the `opening` line, and the names of its `settings`. */
export const loadSource = async (name) => JSON.parse(await loadScript(`programs/${name}-source.js`));

/** The JSON that one of these scripts holds. A failure can be tried again. */
function loadScript(src) {
  if (!loadingPrograms.has(src)) {
    const loading = new Promise((resolve, reject) => {
      function onload({ target }) {
        if (!target.optimizer) return onerror({ target });
        loadedPrograms.set(src, JSON.stringify(target.optimizer));
        resolve(loadedPrograms.get(src));
      }
      function onerror({ target }) {
        loadingPrograms.delete(src);
        target.remove();
        reject(new Error(`${src} did not arrive. Try again, and keep the folder “programs” beside this page.`));
      }
      document.head.append(element("script", { src, onload, onerror }));
    });
    loadingPrograms.set(src, loading);
  }
  return loadingPrograms.get(src);
}

/** What each name's traits start with: adam, then adam_2. */
export function prefixesOf(names) {
  return names.map((name, i) => {
    const before = names.slice(0, i).filter((other) => other === name).length;
    return before ? `${name}_${before + 1}` : name;
  });
}

/** A loaded program as a track, whose traits start with `prefix`. */
export function trackOf(wanted, style) {
  const { name, prefix } = wanted;
  const track = JSON.parse(loadedPrograms.get(sourceFor(wanted)).replaceAll('"@_', `"${prefix}_`));
  return { ...track, ...style, name, prefix, label: name + prefix.slice(name.length).replace("_", " ") };
}
