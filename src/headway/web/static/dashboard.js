// The server renders every page. This fetches them with the token, keeps them fresh, and acts.

import { preview, send } from "./forms.js";
import { updateLog } from "./log.js";
import { morph } from "./morph.js";
import { ask, call, dropRequests, isSignedIn, signIn, signOut } from "./session.js";
import { $, complain, make, parse, toast } from "./words.js";

// The pause between updates is at least this many times what the last one took, so that open
// dashboards back off from a busy cluster.
const REST = 20;
const LONGEST_PAUSE_MS = 10_000;
const PATIENCE_MS = 30_000;
const TOKEN_CHECK_MS = 2000;

let timer, request, shownAt, shownAddress, isActing;
let checkedAt = 0;

const here = () => location.pathname + location.search;

// Showing pages

async function load() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  const deadline = setTimeout(() => mine.abort(), PATIENCE_MS);
  const began = (checkedAt = performance.now());
  let trouble = "";
  try {
    const headers = { "headway-log": here() === shownAddress ? ($("#log") && $("#viewer").dataset.key) ?? "" : "" };
    const answer = await call(here(), { signal: mine.signal, headers });
    const fresh = parse(await answer.text());
    if (answer.status === 401) return leave(fresh);
    if (answer.redirected) history.replaceState(null, "", answer.url);
    if (answer.status >= 500 && here() === shownAddress && shownAt) {
      trouble = "The cluster does not answer.";
    } else {
      show(fresh);
      shownAt = answer.ok ? new Date() : undefined;
    }
  } catch {
    if (mine !== request) return;
    trouble = "The web server does not answer.";
  } finally {
    clearTimeout(deadline);
  }
  const since = shownAt ? ` This is the page as of ${shownAt.toLocaleTimeString()}.` : "";
  if (trouble && $("#stale").hidden) $("#stale").textContent = `${trouble}${since} Trying again…`;
  $("#stale").hidden = !trouble;
  const rest = Math.min(LONGEST_PAUSE_MS, REST * (performance.now() - began));
  const seconds = Number($("#page").dataset.seconds); // 0 for a form, which is left alone
  if (seconds || trouble) {
    timer = setTimeout(() => document.hidden || load(), trouble ? 2000 : Math.max(1000 * seconds, rest));
  }
}

function show(fresh) {
  const hasMoved = here() !== shownAddress;
  const page = fresh.querySelector("#page");
  const isAnotherPage = location.pathname !== shownAddress?.split("?")[0];
  if (isAnotherPage || (hasMoved && page.querySelector("form.entry"))) $("#page").replaceWith(page);
  else morph($("#page"), page);
  document.title = fresh.title;
  if (hasMoved) {
    document.querySelectorAll(".filters, #find").forEach((form) => form.reset());
    if ((isAnotherPage && shownAddress) || $("#find :focus")) $("main").focus({ preventScroll: true });
    scrollTo(0, history.state?.top ?? 0);
    preview();
  }
  shownAddress = here();
  updateLog();
}

// Nothing of the user's stays on screen. `fresh` is the server's page for signing in, if it gave one.
function leave(fresh) {
  clearTimeout(timer);
  dropRequests();
  request = shownAt = shownAddress = undefined;
  $("dialog").close();
  for (const each of ["#question", "#consequence"]) $(each).textContent = "";
  $("#stale").hidden = true;
  toast("");
  const page = (fresh ?? $("#signed-out").content.cloneNode(true)).querySelector("#page");
  if ($("#token")) morph($("#page"), page);
  else $("#page").replaceWith(page);
  document.title = "Sign in · Headway";
  $(".unsure")?.classList.remove("unsure");
  $("#token").focus();
}

function go(address, top = 0) {
  history.replaceState({ top: scrollY }, "");
  if (new URL(address, location).href !== location.href) history.pushState({ top }, "", address);
  return load();
}

// Acting

// The reason given, or nothing if the reader thinks better of it.
function confirmed(button) {
  const dialog = $("dialog");
  $("#question").textContent = button.dataset.question;
  $("#consequence").textContent = button.dataset.consequence;
  $("#confirm").textContent = button.textContent;
  dialog.returnValue = $("dialog input").value = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes" ? $("dialog input").value : undefined);
  });
}

async function act(button) {
  const { post, question, done } = button.dataset; // an update may change the button meanwhile
  const reason = question ? await confirmed(button) : "";
  if (reason === undefined || isActing) return;
  isActing = true;
  try {
    await ask(post + (reason ? `?${new URLSearchParams({ reason })}` : ""), { method: "POST" });
    toast(done);
  } catch (error) {
    complain(error);
  }
  isActing = false;
  if (shownAddress) load();
}

async function download({ download: address, file }) {
  const href = URL.createObjectURL(await (await ask(address)).blob());
  make("a", { href, download: file }).click();
  URL.revokeObjectURL(href);
}

function filter(form) {
  const query = new URLSearchParams(location.search);
  ["cursor", "offset", "up_to"].forEach((name) => query.delete(name));
  for (const [name, value] of new FormData(form)) {
    if (value.trim()) query.set(name, value.trim());
    else query.delete(name);
  }
  go(`${location.pathname}?${query}`, scrollY);
}

function moveInGrid(event) {
  const cells = [...$("#grid").children];
  const columns = getComputedStyle($("#grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  cells[cells.indexOf(event.target) + step]?.focus();
}

// Events

addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  const href = target?.getAttribute("href");
  // By the second click of a pair, the first may have put another button in that place.
  if (event.detail > 1 && target?.matches("button:not([data-log]), .actions a")) {
    event.preventDefault();
  } else if (href) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (href === "#main") $("main").focus();
    else go(href);
  } else if (target?.dataset.post) {
    act(target);
  } else if (target?.dataset.download) {
    download(target.dataset).catch(complain);
  } else if (target?.id === "sign-out") {
    signOut();
    leave();
  }
});

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") === "dialog") return;
  event.preventDefault();
  if (form.matches("#sign-in")) {
    signIn($("#token").value.trim());
    load();
  } else if (form.matches("#find")) {
    go(`/search?${new URLSearchParams(new FormData(form))}`);
  } else if (form.dataset.send) {
    const address = await send(form);
    if (address) go(address);
  } else if (form.matches(".filters")) {
    filter(form);
  }
});

addEventListener("change", ({ target }) => target.matches(".filters select") && filter(target.form));

addEventListener("keydown", (event) => {
  if (event.repeat && event.target.matches("[data-post]") && event.key === "Enter") event.preventDefault();
  if (event.target.matches("#grid a")) moveInGrid(event);
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea")) return;
  event.preventDefault();
  $("#find input")?.focus();
});

function start() {
  // The token comes after the #, which browsers send to no server.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    signIn(token);
    history.replaceState(null, "", here());
  }
  if (!isSignedIn()) leave();
  else if (token || here() !== shownAddress || !$("form.entry")) load();
}

setInterval(() => {
  if (!shownAddress || document.hidden || performance.now() - checkedAt < 1.5 * TOKEN_CHECK_MS) return;
  ask("/session", { signal: AbortSignal.timeout(TOKEN_CHECK_MS) }).catch(() => {}); // a refusal is announced
}, TOKEN_CHECK_MS);

history.scrollRestoration = "manual";
addEventListener("refused", () => shownAddress && (leave(), load()));
addEventListener("storage", start); // another tab has signed in or out
addEventListener("popstate", start);
document.addEventListener("visibilitychange", () => document.hidden || start());
start();
