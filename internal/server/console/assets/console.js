// @ts-check
// Every page works without this script. It loads the slow parts of a page, keeps
// a deletion's page up to date, and helps with selecting rows.

/**
 * Fetches one of the console's pages. Unlike DOMParser, this needs no exception to Trusted Types.
 * @param {string} url
 * @returns {Promise<Document | null>} null if the server cannot be reached
 */
function fetchPage(url) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.responseType = "document";
    request.onloadend = () => {
      if (request.status) document.getElementById("signed-out")?.toggleAttribute("hidden", request.status !== 401);
      resolve(request.responseXML);
    };
    request.send();
  });
}

// Each part reads the warehouse or the keyspace, so it waits until it is in view, and for its turn.
const lanes = [Promise.resolve(), Promise.resolve()];
let turn = 0;
const inView = new IntersectionObserver((sightings) => {
  for (const { target, isIntersecting } of sightings) {
    if (!isIntersecting || !(target instanceof HTMLElement)) continue;
    inView.unobserve(target);
    target.ariaBusy = "true";
    const lane = turn++ % lanes.length;
    lanes[lane] = lanes[lane].then(() => loadPart(target));
  }
});

/** @param {HTMLElement} holder */
async function loadPart(holder) {
  const part = (await fetchPage(holder.dataset.load ?? ""))?.getElementById("part");
  holder.ariaBusy = null;
  if (!part) return;
  // A row has room for the verdict alone.
  if (holder instanceof HTMLTableCellElement) {
    holder.title = part.textContent?.trim() ?? "";
    const badge = part.querySelector(".badge");
    if (badge) holder.replaceChildren(badge);
  } else {
    holder.replaceChildren(...part.childNodes);
  }
}

/** @param {ParentNode} root */
function loadParts(root) {
  root.querySelectorAll("[data-load]").forEach((holder) => inView.observe(holder));
}

/** Follows a deletion until it has ended. */
async function follow() {
  for (;;) {
    const shown = document.getElementById("deletion");
    const seconds = Number(shown?.dataset.poll);
    if (!shown || !seconds) return;
    await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
    if (document.hidden) continue;
    const fresh = (await fetchPage(shown.dataset.url ?? ""))?.getElementById("deletion");
    const signedOut = !document.getElementById("signed-out")?.hidden;
    document.getElementById("stale")?.toggleAttribute("hidden", Boolean(fresh) || signedOut);
    if (fresh) update(shown, fresh);
  }
}

/**
 * Replaces only the live parts, unless the deletion itself has changed.
 * @param {HTMLElement} shown
 * @param {HTMLElement} fresh
 */
function update(shown, fresh) {
  if (shown.dataset.edition !== fresh.dataset.edition) {
    const carryOver = typing(shown);
    shown.replaceWith(fresh);
    carryOver(fresh);
    document.getElementById("refusal")?.remove(); // it was about the deletion as it stood before
    loadParts(fresh);
    document.getElementById("news")?.replaceChildren(fresh.querySelector(".verdict")?.textContent ?? "");
    return;
  }
  shown.dataset.poll = fresh.dataset.poll;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    const old = document.getElementById(part.id);
    if (!old?.isEqualNode(part)) old?.replaceWith(part);
  }
}

/**
 * Notes what a person has opened and typed, and returns a function that puts it into a fresh copy.
 * A confirmation is left out: it was given for the deletion as it stood before.
 * @param {HTMLElement} shown
 * @returns {(fresh: HTMLElement) => void}
 */
function typing(shown) {
  const focused = document.activeElement;
  const caret = focused instanceof HTMLInputElement ? [focused.selectionStart, focused.selectionEnd] : [];
  return (fresh) => {
    for (const old of shown.querySelectorAll("details[id]")) {
      const twin = fresh.querySelector(`details#${old.id}`);
      twin?.toggleAttribute("open", old.hasAttribute("open"));
      for (const field of old.querySelectorAll("input")) {
        const same = twin?.querySelector(`input[name=${field.name}]`);
        if (!(same instanceof HTMLInputElement) || field.type === "hidden" || field.name === "confirm") continue;
        same.value = field.value;
        same.checked = field.checked;
        if (field !== focused) continue;
        same.focus({ preventScroll: true });
        if (same.type === "text") same.setSelectionRange(caret[0], caret[1]);
      }
    }
  };
}

function helpSelect() {
  const all = document.getElementById("all");
  const label = document.getElementById("selected");
  if (!(all instanceof HTMLInputElement) || !label) return;
  const boxes = [...document.getElementsByName("id")].filter((box) => box instanceof HTMLInputElement);
  const count = () => {
    const n = boxes.filter((box) => box.checked).length;
    all.checked = n > 0 && n === boxes.length;
    all.indeterminate = n > 0 && !all.checked;
    label.textContent = n ? `${n} selected` : "Select all";
    document.getElementById("restore-selected")?.toggleAttribute("disabled", n === 0);
  };
  all.addEventListener("change", () => {
    for (const box of boxes) box.checked = all.checked;
    count();
  });
  let last = 0;
  boxes.forEach((box, i) =>
    box.addEventListener("click", (event) => {
      if (event.shiftKey) {
        for (const between of boxes.slice(Math.min(i, last), Math.max(i, last) + 1)) between.checked = box.checked;
      }
      last = i;
      count();
    }),
  );
  all.closest("label")?.removeAttribute("hidden");
  addEventListener("pageshow", count); // the browser restores the ticks when one goes back
  count();
}

document.addEventListener("keydown", (event) => {
  const inField = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
  const search = document.getElementById("search");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || inField || !(search instanceof HTMLInputElement)) return;
  event.preventDefault();
  search.focus();
  search.select();
});

// A restore can take a while. A second click would abandon the first request, and with it the report.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// The button under a plan carries out that plan, so an option that has been changed must make a new one first.
document.querySelector("#options form")?.addEventListener("input", (event) => {
  document.querySelector("#ready button")?.setAttribute("disabled", "");
  if (event.target instanceof HTMLInputElement && event.target.type === "checkbox") event.target.form?.requestSubmit();
});
addEventListener("pageshow", () => {
  const options = document.querySelector("#options form");
  if (options instanceof HTMLFormElement) options.reset();
  document.querySelector("#ready button")?.removeAttribute("disabled");
});

helpSelect();
loadParts(document);
void follow();
