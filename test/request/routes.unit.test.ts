import fc from "fast-check";
import { expect, test } from "vitest";
import { hiddenRoutes } from "../../src/request/routes/hidden-routes.js";
import { PathTree } from "../../src/request/routes/path-tree.js";
import { RouteTable } from "../../src/request/routes/route-table.js";

const method = fc.constantFrom("GET", "POST");
const pattern = fc.record({
  methods: fc.option(fc.uniqueArray(method, { minLength: 1 }), { nil: undefined }),
  path: fc
    .tuple(fc.array(fc.constantFrom("a", "v1", "{x}", "{version}"), { maxLength: 3 }), fc.boolean())
    .map(([segments, rest]) => `/${[...segments, ...(rest ? ["**"] : [])].join("/")}`),
});
const path = fc.array(fc.constantFrom("a", "b", "v1", "v2.0", "vx", ""), { minLength: 1, maxLength: 4 });

function plainlyMatches({ methods, path }, method, segments) {
  const source = path.replaceAll("{version}", "v[\\d.]+").replaceAll("{x}", "[^/]*").replace("/**", "(/.*)?");
  return (methods?.includes(method) ?? true) && new RegExp(`^${source}$`).test(`/${segments.join("/")}`);
}

test("the tree finds the route that a plain search from the top would", () => {
  const agrees = fc.property(fc.array(pattern), method, path, (patterns, method, segments) => {
    expect(new PathTree(patterns).first(method, segments)).toBe(
      patterns.find((each) => plainlyMatches(each, method, segments)),
    );
  });
  fc.assert(agrees, { seed: 1, numRuns: 2000 });
});

test("a route that is called hidden never matches", () => {
  const neverMatches = fc.property(fc.array(pattern), method, path, (patterns, method, segments) => {
    expect(hiddenRoutes(patterns).map(({ route }) => route)).not.toContain(
      new PathTree(patterns).first(method, segments),
    );
  });
  fc.assert(neverMatches, { seed: 1, numRuns: 1000 });
});

test.each([
  ["/a/{x}", "/a/b", true],
  ["/a/{x}", "/a/{version}", true],
  ["/a/**", "/a", true],
  ["/a/**", "/a/b/**", true],
  ["/a/{version}", "/a/{x}", false],
  ["/a/b", "/a/{x}", false],
  ["/a/{x}/**", "/a/**", false],
])("%s before %s hides it: %s", (first, second, hidden) => {
  expect(hiddenRoutes([{ path: first }, { path: second }])).toHaveLength(hidden ? 1 : 0);
});

const table = new RouteTable(
  [
    { path: "/banks/{bank}/invite", scope: "signup" },
    { path: "/docs/{page}", scope: "documentation", exempt: true },
    { path: "/channels/{channel}", scope: "signal_channel_create" },
  ].map((route) => ({ ...route, source: "routes.yaml:1" })),
);

test.each([
  "/banks//invite",
  "//banks/b/invite/",
  "/x/../banks/b/./invite;a=1",
  "/%62anks/b/invite#x",
  "banks/b/invite",
])("%s, which another proxy might not tidy, stays in its scope", (path) =>
  expect(table.match("POST", path).route.scope).toBe("signup"),
);

test("an odd spelling keeps its scope and loses its exemption, but an escape in a variable is not odd", () => {
  expect(table.match("GET", "/docs/a%20b").route).toMatchObject({ scope: "documentation", exempt: true });
  for (const path of ["/%64ocs/a", "/docs/a/", "/docs/..", "/docs/a%2Fb"]) {
    expect(table.match("GET", path).route, path).toMatchObject({ scope: "documentation", exempt: false });
  }
});

test("a channel is named as OBP would read it, or not at all", () => {
  expect(table.match("POST", "/channels/%61").channel).toBe("a");
  expect(table.match("POST", "/channels/a/").channel).toBe("");
});

test("matching never throws", () => {
  const text = fc.string({
    unit: fc.oneof(fc.constantFrom("/", "%", "..", ";", "docs"), fc.string({ unit: "binary" })),
  });
  fc.assert(
    fc.property(text, (path) => void expect(table.match("GET", path).route).toBeDefined()),
    { seed: 1, numRuns: 1000 },
  );
});
