// The server renders every page. This fetches them with the token, keeps them fresh, and acts.

import { morph } from "./morph.js";

const TOKEN = "headway-token";
// The pause between updates is at least this many times what the last one took, so that open
// dashboards back off from a busy cluster.
const REST = 20;
const LONGEST_PAUSE_MS = 10_000;
const PATIENCE_MS = 30_000;

const $ = (selector) => document.querySelector(selector);
let timer, toastTimer, request, shownAt, shownAddress;

function call(address, how = {}) {
  const token = localStorage.getItem(TOKEN);
  return fetch(address, { ...how, headers: token ? { authorization: `Bearer ${token}` } : {} });
}

function signIn(token) {
  if (/^[!-~]+$/.test(token)) localStorage.setItem(TOKEN, token);
}

// Showing pages

async function load() {
  clearTimeout(timer);
  request?.abort();
  const mine = (request = new AbortController());
  const deadline = setTimeout(() => mine.abort(), PATIENCE_MS);
  const address = location.pathname + location.search;
  const began = performance.now();
  let trouble = "";
  try {
    const answer = await call(address, { signal: mine.signal });
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (answer.status >= 500 && address === shownAddress && shownAt) {
      trouble = "The cluster does not answer.";
    } else {
      show(fresh, address);
      shownAt = answer.ok ? new Date() : undefined;
    }
    if (answer.status === 401) {
      $("#stale").hidden = true;
      return askForToken();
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
  const pause = Math.max(1000 * $("#page").dataset.seconds, trouble ? 0 : rest);
  timer = setTimeout(() => document.hidden || load(), pause);
}

function show(fresh, address) {
  fresh.querySelectorAll("time").forEach(localize);
  const log = $("#log");
  const follows = !log || log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  const hasMoved = address !== shownAddress;
  const isAnotherPage = address.split("?")[0] !== shownAddress?.split("?")[0];
  const page = fresh.querySelector("#page");
  if (isAnotherPage) $("#page").replaceWith(page);
  else morph($("#page"), page);
  document.title = fresh.title;
  if (hasMoved) {
    document.querySelectorAll(".filters").forEach((form) => form.reset());
    if (isAnotherPage && shownAddress) $("main").focus({ preventScroll: true });
    scrollTo(0, history.state?.top ?? 0);
  }
  shownAddress = address;
  if (follows || hasMoved) $("#log")?.scrollTo(0, $("#log").scrollHeight);
}

function askForToken() {
  $(".unsure")?.classList.remove("unsure");
  $("#token").focus();
  shownAddress = undefined;
}

function localize(time) {
  const moment = new Date(time.dateTime);
  const isToday = moment.toDateString() === new Date().toDateString();
  time.textContent = moment.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
}

function go(address) {
  history.replaceState({ top: scrollY }, "");
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  load();
}

// Acting

function toast(text, isBad = false) {
  Object.assign($("#toast"), { textContent: text, hidden: false, className: isBad ? "bad" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), isBad ? 12_000 : 4000);
}

// The answer, or nothing if there was a refusal, which is then on show.
async function attempt(address, how) {
  try {
    const answer = await call(address, how);
    if (answer.ok) return await answer.blob();
    const { error } = await answer.json();
    toast(`${error.message} ${error.hint}`, true);
  } catch {
    toast("The web server does not answer.", true);
  }
}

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
  if (reason === undefined) return;
  const query = reason ? `?${new URLSearchParams({ reason })}` : "";
  if (await attempt(post + query, { method: "POST" })) toast(done);
  load();
}

async function download({ download: address, file }) {
  const data = await attempt(address);
  if (!data) return;
  const href = URL.createObjectURL(data);
  Object.assign(document.createElement("a"), { href, download: file }).click();
  URL.revokeObjectURL(href);
}

function filter(form) {
  const query = new URLSearchParams(location.search);
  ["cursor", "offset"].forEach((name) => query.delete(name));
  for (const [name, value] of new FormData(form)) {
    if (value.trim()) query.set(name, value.trim());
    else query.delete(name);
  }
  go(`${location.pathname}?${query}`);
}

// Events

addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  const href = target?.getAttribute("href");
  if (href) {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    if (href === "#main") $("main").focus();
    else go(href);
  } else if (target?.dataset.post) {
    act(target);
  } else if (target?.dataset.download) {
    download(target.dataset);
  } else if (target?.id === "sign-out") {
    localStorage.removeItem(TOKEN);
    load();
  }
});

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "dialog") return;
  event.preventDefault();
  if (form.id === "sign-in") {
    signIn($("#token").value.trim());
    load();
  } else if (form.id === "find") {
    const what = form.what.value.trim();
    go(`/${/^\d+(_\d+)?$/.test(what) ? "jobs" : "nodes"}/${encodeURIComponent(what)}`);
  } else {
    filter(form);
  }
});

addEventListener("change", ({ target }) => target.matches("select") && filter(target.form));

addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  $("#find input")?.focus();
});

function start() {
  // The token comes after the #, which browsers send to no server.
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    signIn(token);
    history.replaceState(null, "", location.pathname + location.search);
  }
  if (localStorage.getItem(TOKEN) || shownAddress) load();
  else askForToken();
}

history.scrollRestoration = "manual";
addEventListener("popstate", start);
document.addEventListener("visibilitychange", () => document.hidden || start());
start();
