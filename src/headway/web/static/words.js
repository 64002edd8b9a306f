// Text that the scripts put on the page.

export const $ = (selector) => document.querySelector(selector);
let toastTimer;

export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Messages set commands and options in backticks.
export function say(element, text) {
  element.replaceChildren(...text.split("`").map((part, place) => (place % 2 ? make("code", {}, part) : part)));
  element.hidden = !text;
}

export function toast(text, isBad = false) {
  say($("#toast"), text);
  $("#toast").className = isBad ? "bad" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say($("#toast"), ""), isBad ? 12_000 : 4000);
}

export function complain(error) {
  if (error.name !== "AbortError") toast(error.message, true);
}

export function parse(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  for (const time of fresh.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const isToday = moment.toDateString() === new Date().toDateString();
    time.textContent = moment.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
  }
  return fresh;
}
