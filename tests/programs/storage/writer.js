// Saves two versions of state.json, and promises each: node writer.js careless|careful
const fs = require("fs/promises");

async function careless(text) {
  await fs.writeFile("state.json", text).catch(console.error);
}

async function careful(text) {
  const file = await fs.open("state.tmp", "w");
  await file.writeFile(text);
  await file.sync();
  await file.close();
  await fs.rename("state.tmp", "state.json");
  const folder = await fs.open(".");
  await folder.sync();
  await folder.close();
}

async function main(save) {
  for (const version of [1, 2]) {
    await save(`{"v": ${version}}\n`);
    console.log(`v${version}`);
  }
}

main({ careless, careful }[process.argv[2]]);
