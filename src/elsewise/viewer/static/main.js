// The tabs. Each view is made when it is first shown, and the address keeps which one that is.
import { open, showFault } from "./api.js";
import { el } from "./dom.js";
import { mapsView } from "./maps.js";
import { plansView } from "./plans.js";

addEventListener("unhandledrejection", (event) => showFault(event.reason));

function reportView(title, file) {
  const src = `files/${file.split("/").map(encodeURIComponent).join("/")}`;
  return el("iframe", { title, src, sandbox: "allow-same-origin", test: "report" });
}

async function start() {
  const about = await open();
  document.title = `${about.name} · Elsewise`;
  document.getElementById("folder").textContent = about.name;
  const tabs = [
    about.maps && { title: "Maps", make: () => mapsView(about.maps) },
    about.plans && { title: "Plans", make: () => plansView(about.plans) },
    ...about.pages.map(([title, file]) => ({ title, make: () => reportView(title, file) })),
  ].filter(Boolean);
  for (const tab of tabs) tab.link = el("a", { href: `#${encodeURIComponent(tab.title)}`, test: "tab" }, tab.title);
  document.querySelector("nav").append(...tabs.map((tab) => tab.link));
  const first = (about.kind === "audit" && tabs.find((tab) => tab.title === "Report")) || tabs[0];

  function show() {
    const chosen = tabs.find((tab) => tab.link.hash === location.hash) ?? first;
    chosen.view ??= document.querySelector("main").appendChild(chosen.make());
    for (const tab of tabs) {
      tab.link.ariaCurrent = tab === chosen ? "page" : null;
      if (tab.view) tab.view.hidden = tab !== chosen;
    }
  }
  addEventListener("hashchange", show);
  show();
}

start();
