import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./processes.js";

/** Self-signed, so it is its own authority. */
export function newCertificate(name, keyOptions = []) {
  const folder = scratchFolder();
  const [keyFile, certFile] = [join(folder, "key.pem"), join(folder, "cert.pem")];
  const subject = [
    "-subj",
    `/CN=${name}`,
    "-addext",
    "subjectAltName=DNS:bank.example,DNS:obp-limiter,DNS:obp-api,DNS:localhost,IP:127.0.0.1",
  ];
  const args = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-keyout", keyFile, "-out", certFile];
  execFileSync("openssl", [...args, ...keyOptions, ...subject], { stdio: "ignore" });
  return { keyFile, certFile, key: readFileSync(keyFile, "utf8"), cert: readFileSync(certFile, "utf8") };
}
