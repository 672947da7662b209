import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { addressOf } from "../../src/base/address.js";
import { parseRange } from "../../src/base/address-ranges.js";
import { readBlockList } from "../../src/cli/block-list.js";
import { folderWith } from "../harness/files.js";

const read = (text) => readBlockList(join(folderWith({ list: text }), "list"));

test.each([
  ["DROP", '; The "list\n;192.0.2.9\n198.51.100.0/24 ; SBL1\n192.0.2.7/32 ; SBL2\n'],
  ["DROP as JSON lines", '{"cidr":"198.51.100.0/24","sblid":"SBL1"}\n{"cidr":"192.0.2.7/32"}\n{"type":"metadata"}\n'],
  ["a netset", "#\n# Entries : 2\n#\n198.51.100.0/24\n192.0.2.7 # seen with 192.0.2.8, 192.0.2.9\n"],
  ["DShield", "198.051.100.000\t198.051.100.255\t24\t9\tA, Inc.\tNL\n192.0.2.7\t192.0.2.7\t32\t1\t-\t-\n"],
  ["ipsum", "# IP\tnumber of (black)lists\n198.51.100.0/24\t9\n192.0.2.7\t24\n"],
  ["spans", "198.51.100.0 - 198.51.100.255\rSome name, Ltd:192.0.2.7-192.0.2.7\r"],
  ["notes after spaces", "198.51.100.0/24 a scan\n  192.0.2.7   - seen twice\n"],
  [
    "a spreadsheet",
    '\ufeffBlocked;;\r\n;;\r\nSeen;IP;Note\r\n02.01.2027;198.51.100.0/24;"two;\r\nlines"\r\n;"192.0.2.7";10.0.0.1 saw it\r\n',
  ],
  ["first and last columns", "start_ip,end_ip\n198.51.100.0,198.51.100.255\n192.0.2.7,192.0.2.7\n"],
  ["a column of prefixes", "Address,Hits,Prefix length\n198.51.100.0,8,24\n192.0.2.7,16,\n"],
  ["a column of lengths", "Network,Length\n198.51.100.0,24\n192.0.2.7,32\n"],
  ["Latin-1 notes", Buffer.from("198.51.100.0/24,Zürich\n192.0.2.7,Köln\n", "latin1")],
])("reads %s", (_, text) => {
  expect(read(text).ranges).toEqual(["198.51.100.0/24", "192.0.2.7"]);
});

test.each([
  ["source,destination\n192.0.2.1,192.0.2.9\n", /list:2: .*several addresses/],
  ["192.0.2.9-192.0.2.1\n", /list:1: .*ends before it starts/],
  ["192.0.2.1-9\n", /list:1: .*two whole addresses/],
  ["192.0.2\n192.0.2.1\n192.0.2.010\nbad.example\n", /list:1: .*\n.*list:3: .*\n.*list:4: bad.example/],
  ["allow 192.0.2.1;\n192.0.2.2\n", /list:1: /],
  ['{"asn":64500}\n192.0.2.2\n', /list:1: /],
  ["<html>\n<p>Not found\n", /it has no addresses/],
])("refuses %j", (text, message) => {
  expect(() => read(text)).toThrow(message);
});

test("reads IPv6 in any spelling, and passes over no first row", () => {
  const text = "2001:DB8:bad::/48 ; SBL1\n2001:db8:0:0:0:0:0:1\n::ffff:192.0.2.1\n";
  expect(read(text)).toEqual({ ranges: ["2001:db8:bad::/48", "2001:db8::1", "192.0.2.1"], headings: [] });
});

test("a span becomes ranges that hold exactly its addresses", () => {
  const bits = fc.bigInt({ min: 0n, max: 2n ** 32n - 1n });
  const holds = fc.property(bits, bits, (a, b) => {
    const ends = a < b ? [a, b] : [b, a];
    let [next] = ends;
    for (const range of read(ends.map((bits) => addressOf({ width: 32, bits })).join("-")).ranges.map(parseRange)) {
      expect(range.bits).toBe(next);
      next += 2n ** BigInt(32 - range.prefix);
    }
    expect(next).toBe(ends[1] + 1n);
  });
  fc.assert(holds, { seed: 1, numRuns: 30 });
  expect(read("2001:db8::-2001:db8::1:0").ranges).toEqual(["2001:db8::/112", "2001:db8::1:0"]);
});
