// On a phone, site.css stacks each row of a table. A cell then needs its column's name.
for (const table of document.querySelectorAll(".md-typeset table")) {
  const names = [...table.querySelectorAll("th")].map((heading) => heading.textContent);
  for (const cell of table.querySelectorAll("td")) {
    if (names.length > 2 && names[cell.cellIndex]) cell.dataset.column = names[cell.cellIndex];
  }
}
