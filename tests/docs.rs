//! Every link in the manual leads to a file, and to a heading in it, and so does every page that other files name.
//! The examples in `--help` work too.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use regex_lite::Regex;

fn files(path: &Path, found: &mut Vec<PathBuf>) {
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    if path.is_file() {
        found.push(path.to_owned());
    } else if !["target", "fixtures", "seeds", ".git"].contains(&name) {
        fs::read_dir(path).into_iter().flatten().flatten().for_each(|entry| files(&entry.path(), found));
    }
}

fn outside_code_blocks(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    let anchor = |heading: &str| String::from_iter(heading.trim_start_matches('#').trim().chars().filter(kept));
    let page = outside_code_blocks(page);
    page.lines().filter(|line| line.starts_with('#')).map(|it| anchor(it).to_lowercase().replace(' ', "-")).collect()
}

#[test]
fn no_link_is_broken_and_the_readme_leads_to_every_page() {
    let (root, mut all) = (Path::new(env!("CARGO_MANIFEST_DIR")), Vec::new());
    files(root, &mut all);
    let [link, mention] = [r"\]\(([^)\s#:]*)(?:#([^)]+))?\)", r"docs/[a-z/-]+\.md"].map(|it| Regex::new(it).unwrap());
    let (mut broken, mut followed) = (Vec::new(), 0);
    for (file, text) in all.iter().filter_map(|file| Some((file, fs::read_to_string(file).ok()?))) {
        let mentions = mention.find_iter(&text).map(|it| it.as_str()).filter(|page| !root.join(page).exists());
        broken.extend(mentions.map(|page| format!("{}: {page}", file.display())));
        for found in
            link.captures_iter(&outside_code_blocks(&text)).filter(|_| file.extension().is_some_and(|it| it == "md"))
        {
            let target = if found[1].is_empty() { file.clone() } else { file.with_file_name(&found[1]) };
            let has =
                |anchor: &str| anchors(&fs::read_to_string(&target).unwrap_or_default()).iter().any(|it| it == anchor);
            if !target.exists() || found.get(2).is_some_and(|anchor| !has(anchor.as_str())) {
                broken.push(format!("{}: {}", file.display(), &found[0]));
            }
            followed += 1;
        }
    }
    let readme = fs::read_to_string(root.join("README.md")).unwrap();
    let pages =
        all.iter().filter_map(|file| file.strip_prefix(root).ok()?.to_str()).filter(|it| it.starts_with("docs/"));
    broken.extend(pages.filter(|page| !readme.contains(page)).map(|page| format!("README.md does not lead to {page}")));
    assert_eq!(broken, [""; 0]);
    assert!(followed > 100, "only {followed} links were found");
}

#[test]
fn the_examples_in_the_help_that_need_no_cluster_work_when_pasted() {
    let binary = Path::new(env!("CARGO_BIN_EXE_sparkwarden"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    for command in ["check", "render", "crds", "completions"] {
        let help = Command::new(binary).args([command, "--help"]).env("COLUMNS", "80").output().unwrap().stdout;
        let help = String::from_utf8(help).unwrap();
        let first_example = help.split("\n  # ").nth(1).unwrap().split_once('\n').unwrap().1;
        let ran = Command::new("sh").args(["-ec", first_example]).env("PATH", &path).output().unwrap();
        assert!(ran.status.success(), "{first_example}: {}", String::from_utf8_lossy(&ran.stderr));
    }
}
