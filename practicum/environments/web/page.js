// Runs in a miniwob page: starts a task, shows the page as text, and carries out commands.
(() => {
  const FURNITURE = "#query, #reward-display, #sync-task-cover, #click-canvas, script, style, .ui-resizable-handle";
  const CONTROLS = "a, button, input, select, textarea, .alink, [onclick], h3[role=tab]";
  let elements = [];

  const tidy = (text) => text.replace(/\s+/g, " ").trim();
  const isControl = (node) =>
    node.matches(CONTROLS) ||
    ((node.__onclick || window.jQuery?._data(node, "events")?.click) && !node.querySelector(CONTROLS));

  function describe(node) {
    if (!elements.includes(node)) elements.push(node);
    const tag = node.localName;
    const kind = tag === "input" ? node.type : tag === "a" || node.matches(".alink") ? "link" : tag;
    const parts = [kind];
    if (tag === "select") parts.push([...node.options].map((option) => option.text + (option.selected ? "*" : "")).join(" | "));
    else if (kind === "checkbox" || kind === "radio") parts.push(node.closest("label")?.textContent, node.checked ? "(on)" : "");
    else if (tag === "input" || tag === "textarea") parts.push(node.value && JSON.stringify(node.value));
    else parts.push(node.textContent.trim() || node.title || node.className.toString());
    // The id comes last: a small model can copy what follows a label, and not what precedes it.
    return tidy([...parts, `[${elements.indexOf(node) + 1}]`].join(" "));
  }

  function walk(node) {
    if (node.nodeType === Node.TEXT_NODE) return node.textContent.replace(/\s+/g, " ");
    if (node.nodeType !== Node.ELEMENT_NODE || node.matches(FURNITURE)) return "";
    if (node.localName === "br") return "\n";
    const { display, visibility } = getComputedStyle(node);
    if (display === "none" || visibility === "hidden") return "";
    const edge = display === "inline" ? "" : "\n";
    const ticked = node.matches("label") && node.querySelector("[type=checkbox], [type=radio]");
    if (ticked) return `\n${describe(ticked)}\n`;
    if (!isControl(node)) return edge + [...node.childNodes].map(walk).join("") + edge;
    return `\n${describe(node)}\n`;
  }

  const state = (error = "") => ({
    view: walk(document.body).split("\n").map(tidy).filter(Boolean).join("\n"),
    done: WOB_DONE_GLOBAL,
    reward: WOB_RAW_REWARD_GLOBAL,
    error,
  });

  function act({ verb, id, text }) {
    const node = elements[id - 1];
    if (!node?.isConnected || !node.checkVisibility()) return `there is no element ${id}`;
    if (verb === "click") {
      for (const type of ["mousedown", "mouseup"]) node.dispatchEvent(new MouseEvent(type, { bubbles: true }));
      node.focus?.();
      node.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
      return "";
    }
    if (node.localName === "select") {
      const option = [...node.options].find((each) => each.text === text);
      if (!option) return `element ${id} has no such option`;
      option.selected = true;
    } else if (node.matches("textarea, input:not([type=checkbox], [type=radio], [type=button], [type=submit])")) {
      node.focus();
      node.value = text;
    } else return `element ${id} takes no text`;
    for (const type of ["input", "change"]) node.dispatchEvent(new Event(type, { bubbles: true }));
    return "";
  }

  // A link to another document would take the page, and this script, away.
  addEventListener("click", (event) => event.target.closest("a[href]") && event.preventDefault());
  if (window.jQuery) jQuery.fx.off = true;
  core.EPISODE_MAX_TIME = 2 ** 31 - 1;
  core.countdownTimer = () => {};
  console.log = () => {};

  window.practicum = {
    start(seed) {
      elements = [];
      document.activeElement?.blur();
      Math.seedrandom(seed);
      core.startEpisodeReal();
      return { ...state(), task: tidy(document.getElementById("query").textContent) };
    },
    run(commands) {
      let error = "";
      for (const command of commands) if (!error && !WOB_DONE_GLOBAL) error = act(command);
      return state(error);
    },
  };
})();
