# Types each line and a tab into an interactive zsh, and prints what the line became.
# Usage: zsh complete.zsh FUNCTIONS_FOLDER LINE...
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1:A} \$fpath); autoload compinit; compinit -u -D; bindkey -e"
zpty -w shell 'report() { print -r -- "${BUFFER% }" >>completed; BUFFER= }; zle -N report; bindkey ^X^R report'
for line in "${@:2}"; do
    zpty -w -n shell "$line"$'\t\C-x\C-r'
done
zpty -w shell exit
zpty -r shell >/dev/null
cat completed
