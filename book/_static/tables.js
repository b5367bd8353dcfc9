// No table scrolls sideways. One that is too wide for its place gets the class "stacked", and
// book.css then shows each row as a card, in which every value stands under its column's name.
"use strict";

(() => {
  const SENTENCE = 40; // characters, chosen by eye; book.css gives a longer cell room to be read

  /** The cell at each [row][column] of a table's head or body. One that spans several repeats. */
  function cellsByPlace(rows) {
    const places = rows.map(() => []);
    rows.forEach((row, top) => {
      let left = 0;
      for (const cell of row.cells) {
        while (places[top][left]) left += 1;
        for (const covered of places.slice(top, top + cell.rowSpan)) {
          for (let across = 0; across < cell.colSpan; across++) covered[left + across] = cell;
        }
        left += cell.colSpan;
      }
    });
    return places;
  }

  /** Give each cell of the body its column's name, and each row all of its own labels. */
  function label(table) {
    const head = cellsByPlace([...(table.tHead?.rows ?? [])]);
    const rows = [...table.tBodies].flatMap((body) => [...body.rows]);
    const words = (cell) => cell?.textContent.trim() ?? "";
    // pandas names the rows' labels in a last line of the head, which is blank over the values.
    const namesOfLabels = words(head.at(-1)?.at(-1)) ? [] : head.at(-1) ?? [];

    cellsByPlace(rows).forEach((cells, number) => {
      const row = rows[number];
      cells.forEach((cell, column) => {
        if (cell.parentElement !== row) { // a group's label, which spans down from its first row
          const again = cell.cloneNode(true);
          again.classList.add("repeated");
          row.insertBefore(again, row.cells[column]);
        }
        const names = cell.tagName === "TH" ? [namesOfLabels] : head;
        cell.dataset.column = names.map((line) => words(line[column])).filter(Boolean).join(": ");
        cell.classList.toggle("sentence", words(cell).length > SENTENCE);
        cell.classList.toggle("blank", !words(cell));
      });
    });
  }

  function stackIfTooWide(table) {
    table.classList.remove("stacked");
    const place = table.parentElement;
    const isTooWide = [place, table].some((box) => box.scrollWidth > box.clientWidth + 1);
    table.classList.toggle("stacked", isTooWide);
  }

  addEventListener("DOMContentLoaded", () => {
    for (const table of document.querySelectorAll("article table")) {
      label(table);
      stackIfTooWide(table);
      // The theme moves a table into a box of its own, so we watch the table and the page.
      const watcher = new ResizeObserver(() => requestAnimationFrame(() => stackIfTooWide(table)));
      watcher.observe(table);
      watcher.observe(table.closest("article"));
    }
  });
})();
