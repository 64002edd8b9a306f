// The forms that submit and requeue jobs, with their preview.

import { ask } from "./session.js";
import { $, parse, say, toast } from "./words.js";

const PAUSE_MS = 300; // after the last key, before a preview
const REFRESH_MS = 10_000;
const SCRIPT_BYTES = 8 << 20;

const keys = new WeakMap(); // by form: until it is edited, sending it again makes no second job
let timer, request;

function post(form, address, how = {}) {
  const fields = [...form.elements].filter((each) => each.name && (each.checked || !/radio|checkbox/.test(each.type)));
  const body = JSON.stringify(Object.fromEntries(fields.map(({ name, value }) => [name, value.toWellFormed()])));
  return ask(address, { method: "POST", body, ...how });
}

export async function preview() {
  clearTimeout(timer);
  request?.abort();
  const form = $("form[data-preview]");
  if (!form) return;
  const place = $("#preview");
  if (!form.elements[form.querySelector("[name=kind]:checked").value].value.trim()) {
    place.removeAttribute("aria-busy");
    return say(place, "Say what to run, and the expected start appears here.");
  }
  const { signal } = (request = new AbortController());
  try {
    const html = await (await post(form, form.dataset.preview, { signal })).text();
    place.replaceChildren(...parse(html).body.childNodes);
  } catch (error) {
    if (error.name === "AbortError") return;
    say(place, error.message);
  }
  place.removeAttribute("aria-busy");
  timer = setTimeout(() => document.hidden || preview(), REFRESH_MS);
}

// The address to go to, or nothing if there was a refusal, which is then on show.
export async function send(form) {
  if (form.hasAttribute("aria-busy")) return;
  if (!keys.has(form)) keys.set(form, crypto.getRandomValues(new Uint32Array(4)).join("-"));
  form.setAttribute("aria-busy", "true");
  const refusal = $("#refusal");
  try {
    const headers = { "idempotency-key": keys.get(form) };
    const { go, done } = await (await post(form, form.dataset.send, { headers })).json();
    toast(done);
    return go;
  } catch (error) {
    say(refusal, error.message);
    refusal.scrollIntoView({ block: "nearest" });
  } finally {
    form.removeAttribute("aria-busy");
  }
}

async function readInto(field, file) {
  if (file.size > SCRIPT_BYTES) throw new Error(`${file.name} is over the limit of 8M.`);
  try {
    field.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error(`${file.name} is not text in UTF-8.`);
  }
}

addEventListener("input", async ({ target }) => {
  const { form } = target;
  if (!form?.dataset.send) return;
  keys.delete(form);
  say($("#refusal"), "");
  if (target.files?.length) {
    await readInto(form.elements[target.dataset.into], target.files[0]).catch((error) => say($("#refusal"), error.message));
  }
  $("#preview")?.setAttribute("aria-busy", "true");
  clearTimeout(timer);
  timer = setTimeout(preview, PAUSE_MS);
});
