// Sphinx takes a search result's excerpt from a page's whole main area, toolbars and all.
"use strict";

addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return; // only the page of results has it
  const textOf = Search.htmlToText;
  Search.htmlToText = (html, anchor) => {
    const article = new DOMParser().parseFromString(html, "text/html").querySelector("article");
    for (const control of article.querySelectorAll("nav, summary, .moving form")) control.remove();
    return textOf(`<div role="main">${article.innerHTML}</div>`, anchor);
  };
});
