import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { ROOT } from "../harness/limiter.js";
import { Child, scratchFolder } from "../harness/processes.js";
import { findPromtool } from "../harness/programs.js";

const RULES_FILE = `${ROOT}deploy/monitoring/alerts.yaml`;
const { rules } = parse(readFileSync(RULES_FILE, "utf8")).groups[0];

// One sample a minute, which is Prometheus's default. All is well for 20 minutes, and then is not.
const RISING = "0x20 60+60x20";
const ONCE = "0x20 1x20";
const step = (well, unwell) => `${well}x20 ${unwell}x20`;

/** For each alert: its series, and how many minutes after the first bad sample it fires. */
const CASES = {
  ObpLimiterFailingOpen: [{ 'obp_limiter_fail_opens_total{cause="redis"}': RISING }, 3],
  ObpLimiterUnreachable: [{ envoy_http_ext_authz_failure_mode_allowed: RISING }, 3],
  ObpLimiterShedding: [
    { 'envoy_http_local_rate_limit_enforced{envoy_local_http_ratelimit_prefix="overload"}': ONCE },
    0,
  ],
  ObpLimiterRedisDataLost: [{ obp_limiter_redis_data_losses_total: ONCE }, 0],
  ObpLimiterAbsent: [{ obp_limiter_records_age_seconds: "1x20 stale" }, 5],
  ObpLimiterUntrustedBalancer: [{ obp_limiter_private_address_share: step(0.1, 0.9) }, 10],
  ObpLimiterPartFailing: [{ 'obp_limiter_outage{part="mongodb"}': step(0, 1) }, 5],
  ObpLimiterRecordsStale: [{ obp_limiter_records_age_seconds: step(1, 90) }, 5],
  ObpLimiterMirrorStale: [{ obp_limiter_mirror_age_seconds: step(30, 2000) }, 5],
  ObpLimiterUnnamedCalls: [{ 'obp_limiter_unnamed_calls_total{cause="scope"}': RISING }, 5],
  ObpLimiterUsageLost: [{ obp_limiter_usage_lost_total: ONCE }, 0],
  ObpLimiterReloadFailing: [{ obp_limiter_reload_failing: step(0, 1) }, 5],
  ObpLimiterSlow: [
    {
      'obp_limiter_check_duration_seconds_bucket{le="0.1"}': "0+100x20 2000x20",
      'obp_limiter_check_duration_seconds_bucket{le="1"}': "0+100x41",
      'obp_limiter_check_duration_seconds_bucket{le="+Inf"}': "0+100x41",
    },
    10,
  ],
};

/** One of promtool's tests. `firing` says, for some minutes, whether the alert fires then. */
function ruleTest(alert, series, firing) {
  return {
    interval: "1m",
    input_series: Object.entries(series).map(([series, values]) => ({ series, values })),
    promql_expr_test: Object.entries(firing).map(([minute, fires]) => ({
      expr: `count(ALERTS{alertname="${alert}", alertstate="firing"})`,
      eval_time: `${minute}m`,
      exp_samples: fires ? [{ labels: "{}", value: 1 }] : [],
    })),
  };
}

test("every alert fires in its time and no sooner, and a single fail-open wakes nobody", async () => {
  const tests = rules.map(({ alert }) => {
    const [series, minutes] = CASES[alert];
    return ruleTest(alert, series, { [20 + minutes]: false, [21 + minutes]: true });
  });
  const blip = { obp_limiter_fail_opens_total: ONCE };
  tests.push(ruleTest("ObpLimiterFailingOpen", blip, { 23: false, 24: false, 25: false }));
  const oauth1 = { 'obp_limiter_unnamed_calls_total{cause="oauth1"}': RISING };
  tests.push(ruleTest("ObpLimiterUnnamedCalls", oauth1, { 25: false, 26: true }));
  const file = join(scratchFolder(), "tests.yaml");
  writeFileSync(file, stringify({ rule_files: [RULES_FILE], evaluation_interval: "1m", tests }));
  const { code, stdout, stderr } = await new Child(await findPromtool(), ["test", "rules", file]).finished();
  expect(code, stdout + stderr).toBe(0);
});

test("every alert points at its own section of the runbook", () => {
  const sections = readFileSync(`${ROOT}docs/alerts.md`, "utf8").match(/(?<=^## ).*/gm);
  expect(sections).toEqual(rules.map(({ alert }) => alert));
  for (const { alert, annotations } of rules) expect(annotations.runbook).toBe(`docs/alerts.md#${alert.toLowerCase()}`);
});
