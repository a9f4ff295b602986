// The linked panes: selecting a field lights its bytes, and selecting a byte finds its field.
// The server sends bytes as lines of text; only the lines in view become an element a byte.
"use strict";

(() => {
  const ROW = 16;

  class HexView {
    constructor(element, tintOf = () => "") {
      this.element = element;
      this.tintOf = tintOf;
      this.rows = [...element.children];
      this.space = element.dataset.space;
      this.start = Number(element.dataset.start);
      this.end = Number(element.dataset.end);
      this.lit = [0, 0];
      this.cursor = -1;
      element.addEventListener("scroll", () => this.paint(), { passive: true });
    }

    has(byte) { return byte >= this.start && byte < this.end; }
    rowOf(byte) { return this.rows[Math.floor((byte - this.start) / ROW)]; }

    // Null where the byte is hidden.
    valueOf(byte) {
      const row = this.rowOf(byte);
      const value = parseInt(this.split(row)[(byte - this.start) % ROW].textContent, 16);
      return Number.isNaN(value) ? null : value;
    }

    split(row) {
      const [, digits, letters] = row.children;
      if (!digits.children.length) {
        const first = this.start + this.rows.indexOf(row) * ROW;
        const cells = (texts) => texts.map((textContent, index) => {
          const cell = Object.assign(document.createElement("b"), { textContent, className: this.tintOf(this.space, first + index) });
          cell.dataset.byte = first + index;
          return cell;
        });
        digits.replaceChildren(...cells(digits.textContent.split(" ")));
        letters.replaceChildren(...cells([...letters.textContent]));
      }
      return digits.children;
    }

    paint() {
      const height = this.rows[0]?.offsetHeight;
      if (!height) return;
      const first = Math.max(0, Math.floor(this.element.scrollTop / height) - 8);
      for (const row of this.rows.slice(first, first + this.element.clientHeight / height + 24)) {
        this.split(row);
        for (const cell of row.querySelectorAll("b")) {
          const byte = Number(cell.dataset.byte);
          cell.classList.toggle("lit", byte >= this.lit[0] && byte < this.lit[1]);
          cell.classList.toggle("cursor", byte === this.cursor);
        }
      }
    }
  }

  // Scrolls one pane, and never the page.
  function reveal(pane, element, margin = 30) {
    const top = element.getBoundingClientRect().top - pane.getBoundingClientRect().top;
    if (top < margin) pane.scrollTop += top - margin;
    else if (top + 2 * margin > pane.clientHeight) pane.scrollTop += top - pane.clientHeight / 2;
  }

  let batchesScroll = 0;

  function linkPanes(panes) {
    const tree = panes.querySelector(".tree");
    const fields = [...panes.querySelectorAll(".tree li")].map((item) => ({
      item, space: item.dataset.space, start: Number(item.dataset.start), end: Number(item.dataset.end),
    }));
    const fieldOf = (item) => fields.find((field) => field.item === item);
    // The narrowest field that holds the byte; of equals the outer one, since flags share their parent's bytes.
    const fieldAt = (space, byte) => fields.reduce((best, field) => {
      const holds = field.space === space && field.start <= byte && byte < field.end;
      return holds && (!best || field.end - field.start < best.end - best.start) ? field : best;
    }, null);
    const views = [...panes.querySelectorAll(".hex")].map((element) => (
      new HexView(element, (space, byte) => fieldAt(space, byte)?.item.dataset.tint ?? "")
    ));
    const status = panes.querySelector(".byte-bar output");
    const bits = panes.querySelector(".bits");

    function show(view) {
      for (const other of views) other.element.hidden = other !== view;
      for (const tab of panes.querySelectorAll("[data-show]")) tab.setAttribute("aria-pressed", tab.dataset.show === view.space);
      view.paint();
    }

    function addressOf(space, byte) {
      const url = new URL(panes.dataset.address, location);
      url.searchParams.set(space === "stored" ? "position" : "inner", byte);
      return url;
    }

    function select(space, byte, field, remember = true) {
      const view = views.find((one) => one.space === space);
      if (view && !view.has(byte) && field?.end > field?.start && remember) {
        return segscope.visit(addressOf(space, byte), { "hx-swap": "innerHTML show:none" });
      }
      tree?.querySelector("[aria-selected=true]")?.setAttribute("aria-selected", "false");
      if (field) {
        tree.querySelector("[tabindex='0']")?.setAttribute("tabindex", "-1");
        field.item.setAttribute("aria-selected", "true");
        field.item.tabIndex = 0;
        for (let above = field.item; (above = above.parentElement.closest("li"));) above.setAttribute("aria-expanded", "true");
        reveal(tree, field.item.firstElementChild);
      }
      if (!view?.has(byte)) return;
      view.lit = field ? [field.start, field.end] : [byte, byte + 1];
      view.cursor = byte;
      view.element.hidden = false;
      reveal(view.element, view.rowOf(byte));
      show(view);
      describe(view, byte, field);
      if (remember) history.replaceState(history.state, "", addressOf(space, byte));
    }

    function describe(view, byte, field) {
      const length = field && field.end - field.start;
      const name = field ? ` · ${field.item.querySelector("b").textContent}, ${length.toLocaleString("en")} byte${length === 1 ? "" : "s"}` : "";
      status.textContent = `${view.space === "stored" ? "Position" : "Decompressed byte"} ${byte.toLocaleString("en")}${name}`;
      if (!bits) return;
      const value = view.valueOf(byte);
      bits.hidden = view.space !== "stored" || value === null;
      bits.elements.position.value = byte;
      bits.elements.next.value = ((url) => url.pathname + url.search)(addressOf("stored", byte));
      for (const button of bits.querySelectorAll("button")) button.textContent = (value >> button.value) & 1;
    }

    const selectField = (field) => select(field.space, field.start, field);
    const selectByte = (view, byte) => select(view.space, byte, fieldAt(view.space, byte));

    tree?.addEventListener("click", (event) => {
      const item = event.target.closest("li");
      if (!item) return;
      if (item.ariaExpanded) item.ariaExpanded = !(item.ariaExpanded === "true" && (event.target.matches("i") || item.ariaSelected === "true"));
      selectField(fieldOf(item));
    });
    tree?.addEventListener("keydown", (event) => {
      const item = event.target.closest("li");
      const shown = fields.filter((field) => field.item.offsetParent);
      const at = shown.indexOf(fieldOf(item));
      let next = { ArrowDown: shown[at + 1], ArrowUp: shown[at - 1], Home: shown[0], End: shown.at(-1) }[event.key];
      if (event.key === "ArrowRight" && item.ariaExpanded) item.ariaExpanded = true;
      else if (event.key === "ArrowLeft" && item.ariaExpanded === "true") item.ariaExpanded = false;
      else if (event.key === "ArrowLeft") next = fieldOf(item.parentElement.closest("li"));
      else if (event.key === "Enter") next = shown[at];
      else if (!next) return;
      event.preventDefault();
      if (next) { selectField(next); next.item.focus({ preventScroll: true }); }
    });
    for (const view of views) {
      view.element.addEventListener("click", ({ target }) => target.dataset.byte && selectByte(view, Number(target.dataset.byte)));
      view.element.addEventListener("keydown", (event) => {
        const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -ROW, ArrowDown: ROW }[event.key];
        if (!step) return;
        event.preventDefault();
        const byte = view.cursor < 0 ? view.start : view.cursor + step;
        if (view.has(byte)) selectByte(view, byte);
      });
    }
    panes.addEventListener("click", ({ target }) => {
      if (target.closest("[data-fill-screen]")) {
        document.documentElement.toggleAttribute("data-fill");
        showFill();
        for (const view of views) view.paint();
      }
      if (target.dataset.show) show(views.find((view) => view.space === target.dataset.show));
      if (!target.closest("a, dfn")) target.closest(".batches tbody tr")?.querySelector("a")?.click();
    });

    const showFill = () => panes.querySelector("[data-fill-screen]")?.setAttribute("aria-pressed", "fill" in document.documentElement.dataset);
    showFill();

    const batches = panes.querySelector(".batches");
    if (batches) {
      batches.scrollTop = batchesScroll;
      const current = batches.querySelector("[aria-current]");
      if (current) reveal(batches, current, current.offsetHeight * 1.5);
      batchesScroll = batches.scrollTop;
      batches.addEventListener("scroll", () => { batchesScroll = batches.scrollTop; }, { passive: true });
    }
    if (views.length) show(views[0]);
    const { space, byte, length } = panes.dataset;
    if (byte) {
      const start = Number(byte);
      const whole = fields.find((field) => field.space === space && field.start === start && field.end === start + Number(length));
      if (whole?.item.ariaExpanded) whole.item.ariaExpanded = true;
      select(space, start, whole ?? fieldAt(space, start), false);
      const view = views.find((one) => one.space === space);
      if (view && length > 1) { view.lit = [start, start + Number(length)]; view.paint(); }
    }
    panes.dataset.linked = "";
  }

  segscope.enhance(".panes", linkPanes);
})();
