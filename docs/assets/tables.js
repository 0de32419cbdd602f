// On a phone, site.css stacks each row of a table. With many columns, a cell then needs a label.
for (const table of document.querySelectorAll(".md-typeset table")) {
  const names = [...table.querySelectorAll("th")].map((heading) => heading.textContent);
  if (names.length <= 2) continue;
  table.dataset.labelled = "";
  for (const cell of table.querySelectorAll("td")) {
    if (names[cell.cellIndex]) cell.dataset.column = names[cell.cellIndex];
  }
}

// A narrow column or the end of a line would otherwise break a short name, or a flag at its hyphens.
for (const code of document.querySelectorAll(".md-typeset :not(pre) > code")) {
  if (code.textContent.length <= 20) code.style.whiteSpace = "nowrap";
}
