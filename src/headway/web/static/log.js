// A job's log, as a window of pages that grows at either end. Text on screen never moves by itself,
// unless the reader is at the end and so follows the job.

import { ask } from "./session.js";
import { $, complain, make } from "./words.js";

const MOST_PAGES = 16;
const PAGE_LENGTH = 65_536;
const NEAR_PIXELS = 600;
const FAR_BYTES = 1 << 20; // behind the end, from where following skips ahead

let viewer;

class Viewer {
  constructor(element) {
    this.element = element;
    this.pre = $("#log");
    this.rest = $("#rest");
    this.size = Number(this.pre.dataset.size);
    this.hasEnd = true; // whether the window reaches the end of the log, as last seen
    this.queue = Promise.resolve();
    this.waiting = 0;
    this.pre.scrollTop = this.pre.scrollHeight;
    this.settle();
    this.pre.addEventListener("scroll", () => this.waiting || this.fill());
    this.pre.addEventListener("keydown", (event) => {
      const move = { Home: "start", End: "end" }[event.key];
      if (move) event.preventDefault(), this.run(() => this[move]());
    });
    element.addEventListener("click", ({ target }) => {
      const { log, offset } = target.closest("button")?.dataset ?? {};
      if (log) this.run(() => this[log](offset));
    });
    $("#log-search").addEventListener("submit", ({ target }) => this.run(() => this.search(target.text.value)));
  }

  get pages() { return [...this.pre.children].slice(0, -1); }
  get first() { return Number(this.pages[0].dataset.start); }
  get last() { return Number(this.pages.at(-1).dataset.end); }
  get below() { return this.pre.scrollHeight - this.pre.scrollTop - this.pre.clientHeight; }

  // One thing at a time, since each goes on from where the last left the window.
  run(work, onError = complain) {
    this.waiting++;
    this.queue = this.queue
      .then(() => this.element.isConnected && work())
      .then(() => this.settle(), onError)
      .finally(() => this.waiting--);
  }

  async get(route, fields = {}) {
    const { api, query } = this.element.dataset;
    return (await ask(`${api}/${route}?${query}&${new URLSearchParams(fields)}`)).json();
  }

  async page(fields) {
    const page = await this.get("page", fields);
    this.size = page.size;
    page.span = make("span", {}, page.text);
    Object.assign(page.span.dataset, { start: page.start, end: page.end });
    return page;
  }

  noteEnd(page) {
    this.hasEnd = page.is_last;
    if (this.rest.textContent !== page.rest) this.rest.textContent = page.rest;
  }

  replaceWith(page) {
    this.pre.replaceChildren(page.span, this.rest);
    this.noteEnd(page);
  }

  // Whatever `change` does above the text that is on screen, that text stays where it is.
  keepingPlace(change) {
    const { scrollTop, scrollHeight } = this.pre;
    change();
    this.pre.scrollTop = scrollTop + this.pre.scrollHeight - scrollHeight;
  }

  dropFarPages() {
    const frame = this.pre.getBoundingClientRect();
    while (this.pages.length > MOST_PAGES) {
      const [first, last] = [this.pages[0], this.pages.at(-1)];
      const above = frame.top - first.getBoundingClientRect().bottom;
      if (above > last.getBoundingClientRect().top - frame.bottom) {
        this.keepingPlace(() => first.remove());
      } else {
        last.remove();
        this.noteEnd({ is_last: false, rest: "" });
      }
    }
  }

  async prepend() {
    if (!this.first) return;
    const page = await this.page({ before: this.first });
    this.keepingPlace(() => this.pre.prepend(page.span));
    this.dropFarPages();
  }

  async append() {
    const from = this.last;
    const page = await this.page({ after: from });
    if (page.size < from) return this.end(); // the file has been emptied
    const follows = this.hasEnd && this.below < 24;
    const last = this.pages.at(-1);
    if (last.textContent.length < PAGE_LENGTH && last.lastChild instanceof Text) {
      last.lastChild.appendData(page.text);
      last.dataset.end = page.end;
    } else if (page.end > from) {
      this.rest.before(page.span);
    }
    this.noteEnd(page);
    if (follows) this.pre.scrollTop = this.pre.scrollHeight;
    this.dropFarPages();
    if (!follows || this.hasEnd) return;
    if (page.size - page.end > FAR_BYTES) return this.end();
    this.hasEnd = true;
    return this.append();
  }

  fill() {
    if (this.first && this.pre.scrollTop < NEAR_PIXELS) this.run(() => this.prepend());
    else if (!this.hasEnd && this.below < NEAR_PIXELS) this.run(() => this.append());
  }

  update() {
    const tell = (error) => ($("#log-place") ?? {}).textContent = `${error.message.trim()} This is what was read before.`;
    if (this.hasEnd && !this.waiting) this.run(() => this.append(), tell);
  }

  settle() {
    if (!this.element.isConnected) return;
    if (this.pre.scrollHeight <= this.pre.clientHeight) this.fill(); // no scrolling could ask for more
    const part = (bytes) => `${Math.floor((100 * bytes) / this.size)}%`;
    const size = `${this.size.toLocaleString()} bytes`;
    const isWhole = !this.first && this.hasEnd;
    const shown = `${part(this.first)} to ${this.hasEnd ? "the end" : part(this.last)}`;
    $("#log-place").textContent = isWhole ? `All ${size} of` : `From ${shown} of the ${size} of`;
  }

  // The buttons

  async start() {
    this.replaceWith(await this.page({ after: 0 }));
    this.pre.scrollTop = 0;
  }

  async end() {
    this.replaceWith(await this.page());
    this.pre.scrollTop = this.pre.scrollHeight;
  }

  async earlier() {
    if (this.pre.scrollTop < this.pre.clientHeight) await this.prepend();
    this.pre.scrollTop -= 0.9 * this.pre.clientHeight;
  }

  async later() {
    if (this.below < this.pre.clientHeight) await this.append();
    this.pre.scrollTop += 0.9 * this.pre.clientHeight;
  }

  // Searching

  async search(text) {
    $("#matches ol").replaceChildren();
    $("#matches").hidden = !text;
    this.searched = { text, after: 0, line: 1 };
    if (text) await this.further();
  }

  async further() {
    const [status, list, further] = $("#matches").children;
    status.textContent = "Searching…";
    const isFirst = !list.children.length;
    let found;
    do {
      found = await this.get("search", this.searched);
      Object.assign(this.searched, { after: found.next, line: found.next_line });
    } while (found.next !== null && !found.matches.length && this.element.isConnected);
    for (const { offset, line, text } of found.matches) {
      const button = make("button", {}, make("b", {}, line), " ", text);
      Object.assign(button.dataset, { log: "show", offset });
      list.append(make("li", {}, button));
    }
    const count = list.children.length;
    further.hidden = found.next === null;
    status.textContent = `${count || "No"} ${count > 1 ? "lines have" : "line has"} that${further.hidden ? "" : " so far"}.`;
    if (isFirst && count) await this.show(found.matches[0].offset);
  }

  async show(offset) {
    const [earlier, page] = await Promise.all([this.page({ before: offset }), this.page({ after: offset })]);
    const [line] = page.text.split("\n", 1); // an unfinished last line is in `rest`, and in view
    const mark = make("mark", {}, line);
    page.span.replaceChildren(mark, page.text.slice(line.length));
    this.replaceWith(page);
    this.pre.prepend(earlier.span);
    const above = mark.getBoundingClientRect().top - this.pre.getBoundingClientRect().top;
    this.pre.scrollTop += above - this.pre.clientHeight / 3;
  }
}

// After each update of the page.
export function updateLog() {
  const element = $("#viewer");
  if (element && element === viewer?.element) viewer.update();
  else viewer = element && $("#log") ? new Viewer(element) : undefined;
}
