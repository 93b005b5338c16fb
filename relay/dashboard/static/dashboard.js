// Pages work without this. It keeps them fresh, asks before harm, and carries long actions on.
const INTERVAL = 2000;
const main = document.querySelector("main");
const liveButton = document.querySelector("#live");
let timer;
let fetching = false;
let unreachable = false;
let aimedAt = -Infinity;

// Changes only what differs, so that focus, scrolling and opened tracebacks stay as they are.
function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.dataset?.key !== fresh.dataset?.key) {
    old.replaceWith(fresh);
  } else if (!(old instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
  } else {
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      const value = fresh.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const [olds, news] = [[...old.childNodes], [...fresh.childNodes]];
    news.forEach((child, index) => (olds[index] ? patch(olds[index], child) : old.append(child)));
    olds.slice(news.length).forEach((child) => child.remove());
  }
}

// Returns false if the answer is not one of our pages, such as the host's login form.
function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  if (!page.querySelector("#live")) return false;
  patch(main, page.querySelector("main"));
  document.title = page.title;
  return true;
}

// Rows must not move under a selection, a keyboard's focus, or a pointer on its way to a button.
function isHeld() {
  return (
    !getSelection().isCollapsed ||
    main.querySelector("[type=checkbox]:checked, .filters :focus, :is(tr, .group) :focus-visible") ||
    main.querySelector(".plot:hover") && matchMedia("(hover)").matches ||
    performance.now() - aimedAt < INTERVAL
  );
}

const isStopped = () => sessionStorage.getItem("relay-stopped") === "true";

function showStatus() {
  const status = isStopped() ? "Stopped" : unreachable ? "Offline" : isHeld() ? "Held" : "Live";
  liveButton.textContent = liveButton.dataset.status = status;
  liveButton.hidden = !("live" in main.dataset);
}

async function refresh() {
  clearTimeout(timer);
  if (fetching) return;
  if (document.hidden || liveButton.hidden || isStopped()) return showStatus();
  if (!isHeld()) {
    fetching = true;
    try {
      const signal = AbortSignal.timeout(30000);
      const response = await fetch(location.href, { headers: { "X-Relay-Refresh": "1" }, signal });
      const html = await response.text();
      unreachable = !isHeld() && !show(html);
    } catch {
      unreachable = true;
    }
    fetching = false;
  }
  showStatus();
  timer = setTimeout(refresh, INTERVAL);
}

async function carryOn() {
  for (let form; (form = main.querySelector("[data-continue]")); ) {
    try {
      const body = new URLSearchParams(new FormData(form));
      // Not followed here, so that the page at the end is the one to show the notice.
      const response = await fetch(form.action, { method: "POST", body, redirect: "manual" });
      if (response.type === "opaqueredirect") return location.replace(form.querySelector("a").href);
      if (!show(await response.text())) return form.submit();
    } catch {
      await new Promise((resolve) => setTimeout(resolve, INTERVAL));
    }
  }
}

liveButton.addEventListener("click", () => {
  sessionStorage.setItem("relay-stopped", !isStopped());
  showStatus();
  refresh();
});
document.addEventListener("visibilitychange", refresh);
document.addEventListener("selectionchange", showStatus);
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox]), select")) {
    event.preventDefault();
    document.querySelector("#find").focus();
  }
});
main.addEventListener("change", ({ target }) => {
  if (target.matches("select")) target.form.requestSubmit();
  if (target.matches("[data-all]")) {
    for (const box of main.querySelectorAll("[name=id][type=checkbox]")) box.checked = target.checked;
  }
  showStatus();
});
main.addEventListener("pointermove", ({ target }) => {
  if (target.closest("tr:has(button, input), .group")) aimedAt = performance.now();
  for (const reading of main.querySelectorAll(".reading")) {
    reading.textContent = (reading.closest(".chart").contains(target) && target.dataset.reading) || "";
  }
});

for (const current of document.querySelectorAll("nav [aria-current]")) {
  current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
}
showStatus();
timer = setTimeout(refresh, INTERVAL);
carryOn();
