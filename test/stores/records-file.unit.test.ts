import { join } from "node:path";
import { expect, test } from "vitest";
import { iso } from "../../src/base/instant.js";
import { readRecordsFile } from "../../src/stores/records/records-file.js";
import { sheetOf } from "../../src/stores/records/records-sheet.js";
import { documentOf, localRecord } from "../../src/stores/records/stored-record.js";
import { folderWith } from "../harness/files.js";

const read = (content, name = "limits.csv") => readRecordsFile(join(folderWith({ [name]: content }), name));
const problemsIn = (content) => read(content).problems.map(({ where, message }) => `${where}: ${message}`);
const summary = ({ value: { consumerId, from, to, limits } }) => [
  consumerId,
  iso(from),
  iso(to),
  limits.minute,
  limits.day,
];

const PLAIN =
  "consumer_id,from_date,to_date,per_minute_call_limit,per_day_call_limit\nZoë,2030-02-01,2030-12-31,,25000\n";

test.each([
  ["as a program writes it", PLAIN],
  ["a byte order mark and CRLF", `\ufeff${PLAIN.replaceAll("\n", "\r\n")}`],
  ["Excel's Unicode Text", Buffer.from(`\ufeff${PLAIN.replaceAll(",", "\t")}`, "utf16le")],
  ["American", 'Consumer,Start date,End date,Calls/minute,Daily limit\nZoë,2/1/2030,12/31/2030,unlimited,"25,000"'],
  ["British", 'Name,From,To,Per minute,Per day,Notes\nZoë,01/02/2030,31/12/2030,,"25,000.00",see the contract'],
  ["German", "sep=;\nPartners' limits;;\n\nConsumer;From;To;Day;Minute\nZoë;01.02.2030;31.12.2030;25.000,00\n;;;;\n"],
  ["months by name", "App;From;To;Day\nZoë;1-Feb-30;Dec 31, 2030;25\u202f000"],
])("a sheet reads the same: %s", (_, content) => {
  const { records, problems } = read(content);
  expect([problems, ...records.map(summary)]).toEqual([
    [],
    ["Zoë", "2030-02-01T00:00:00.000Z", "2030-12-31T23:59:59.999Z", -1, 25_000],
  ]);
});

test("every cell that is wrong or ambiguous is reported at once, by its row", () => {
  expect(problemsIn("Consumer;To;Per day\na;01/02/2030;25.000\n\nb;2030-02-30;2,5\nc;;1;5\nTotal\n")).toEqual([
    'row 2 (a): To is "01/02/2030", which may have its day or its month first; write it as 2027-01-31',
    'row 2 (a): Per day is "25.000", which may be 25 or 25000; write it with no separator',
    'row 4 (b): To is "2030-02-30", not a date such as 2027-01-31',
    'row 4 (b): Per day is "2,5", not a whole number',
    'row 5 (c): "5" is in a column with no heading',
    expect.stringMatching(/^row 6 \(Total\): it has no limit and no date/),
  ]);
  expect(problemsIn("Consumer,Minute,Day\na,1,000")).toEqual(['row 2 (a): Day is "000", not a whole number']);
  expect(() => read("Consumer,Per day,per_minuet_call_limit\n")).toThrow("did you mean per_minute_call_limit?");
});

test.each(["=1+1", "'=1+1", "-5", "@home; =x", 'say "hi", then\nleave'])(
  "the name %j is exported as text, and comes back",
  (consumerName) => {
    const record = {
      ...localRecord({ id: "r", consumerId: "c", from: 0, to: Date.UTC(2030, 0) }, { day: 0 }),
      consumerName,
    };
    const sheet = sheetOf([documentOf(record)], []);
    expect(sheet).not.toMatch(/,"?[-=+@]/);
    expect(read(sheet).records[0].value).toEqual(record);
  },
);

test("a record with no id has the one that the first release gave it, so importing its file again adds none", () => {
  const { records } = read(
    "- { consumer_id: c, from_date: 2030-01-01, to_date: 2030-12-31, per_day_call_limit: 1 }",
    "r.yaml",
  );
  expect(records[0].value.id).toBe("imported-944969bedf25ce205a45d622");
});
