// Making elements. Strings only ever become text, so no name in the results can become markup.
export function el(tag, { test, ...attributes } = {}, ...children) {
  const made = document.createElement(tag);
  if (test) made.dataset.test = test;
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) made.setAttribute(name, value === true ? "" : value);
  }
  return fill(made, ...children);
}

/** Replace an element's children. Lists are spread, and what is null or false is left out. */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return parent;
}

export const labelled = (words, control) => el("label", {}, el("span", {}, words), control);

/** Give a menu its [value, words] pairs, and keep its choice if that is among them. */
export function setOptions(select, options) {
  const kept = select.value;
  fill(select, options.map(([value, words]) => el("option", { value }, words)));
  if (options.some(([value]) => String(value) === kept)) select.value = kept;
  return select;
}

export const menu = (attributes, options = []) => setOptions(el("select", attributes), options);

export function table(test, headings, rows) {
  const line = (tag) => (cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  return el("table", { test }, el("thead", {}, line("th")(headings)), el("tbody", {}, rows.map(line("td"))));
}

/** A heading that sorts by `key`. It changes `order`, which holds `sort` and `descending`, and calls `changed`. */
export function sortButton(words, key, order, changed) {
  const isChosen = order.sort === key;
  const direction = order.descending ? { "aria-label": "falling" } : { "aria-label": "rising" };
  const arrow = isChosen && el("span", { role: "img", ...direction }, order.descending ? " ▼" : " ▲");
  function onclick() {
    Object.assign(order, { sort: key, descending: order.sort === key && !order.descending });
    changed();
  }
  return el("button", { class: "sort", test: `sort-${key}`, onclick }, words, arrow);
}

/** Call `redraw`, which replaces what is in `parent`, and give the focus back to the control that had it. */
export function keepingFocus(parent, redraw) {
  const focused = parent.contains(document.activeElement) && document.activeElement.dataset.test;
  redraw();
  if (focused) parent.querySelector(`[data-test="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** Let single keys work while `view` shows, unless the user is typing. */
export function shortcuts(view, actions) {
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input[type=search], input[type=number], select");
    if (view.hidden || isTyping || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}
