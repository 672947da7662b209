import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../harness/limiter.js";

const manual = readdirSync(join(ROOT, "docs"))
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

const proseOf = (page) => readFileSync(join(ROOT, page), "utf8").replace(/^ *```[\s\S]*?^ *```/gm, "");

const linksIn = (page) =>
  Array.from(proseOf(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g), ([, path, anchor]) => ({
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

/** As GitHub makes them from the headings. */
const anchorsIn = (page) =>
  proseOf(page)
    .match(/(?<=^#+ ).*/gm)
    .map((heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );

const resolves = ({ file, anchor }) =>
  existsSync(join(ROOT, file)) && (anchor === undefined || anchorsIn(file).includes(anchor));

test.each(["README.md", "CHANGELOG.md", ...manual])("every relative link and anchor in %s resolves", (page) => {
  expect(linksIn(page).filter((link) => !resolves(link))).toEqual([]);
});

test("the README links to every page", () => {
  expect(linksIn("README.md").map(({ file }) => file)).toEqual(expect.arrayContaining(manual));
});
