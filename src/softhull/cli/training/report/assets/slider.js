"use strict";
const byId = (id) => document.getElementById(id);
const hulls = JSON.parse(byId("frames").textContent);
const short = (value) => Number(value.toPrecision(3));
const disc = ([x, y], r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
const triangle = ([x, y], r) => `M${x} ${y - r * 1.2}l${r * 1.2} ${r * 2.1}h${-r * 2.4}z`;
const upright = (x) => `M${x} 0V640`;

function draw() {
  const frame = hulls.frames[byId("nu").value];
  const radius = byId("picture").clientWidth < 500 ? 7 : 4;
  const sides = [frame.points.slice(0, hulls.split), frame.points.slice(hulls.split)];
  [disc, triangle].forEach((mark, k) => {
    byId(`rows${k}`).setAttribute("d", sides[k].map((point) => mark(point, radius)).join(""));
    byId(`hull${k}`).setAttribute("points", frame.hulls[k].join(" "));
  });
  const [boundary, ...margins] = frame.lines;
  const ends = frame.nearest.map((point) => disc(point, 1.5 * radius)).join("");
  byId("boundary").setAttribute("d", upright(boundary));
  byId("margins").setAttribute("d", margins.map(upright).join(""));
  byId("nearest").setAttribute("d", `M${frame.nearest.join("L")}${ends}`);
  const own = Math.abs(frame.nu - hulls.own) < 1e-9 ? " (the model's own setting)" : "";
  byId("reading").textContent =
    `At ${short(frame.nu)}${own}, the gap is ${short(frame.distance)} wide, ` +
    `and ${frame.wrong} of ${hulls.rows} rows lie on the wrong side of the line.`;
  byId("nu").setAttribute("aria-valuetext", `nu = ${short(frame.nu)}`);
}

byId("nu").addEventListener("input", draw);
addEventListener("resize", draw);
draw();
