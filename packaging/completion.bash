# Bash completion for weft. It reads --help, and so fits whichever subcommands were built.
# shellcheck shell=bash

# Prints what an option takes, such as "N" or "uring|epoll"; nothing for a switch.
_weft_argument() { # HELP OPTION
	local pattern="^ *(-., )?$2(, --[a-z-]+)?=([^ ]+)" line
	while read -r line; do
		[[ ! $line =~ $pattern ]] || echo "${BASH_REMATCH[3]}"
	done <<<"$1"
}

# Prints where the command that weft is to run starts, if it has.
_weft_command_index() { # HELP
	local i
	for ((i = 2; i <= COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]] && ((i < COMP_CWORD)); then
			echo $((i + 1))
			return
		elif [[ ${COMP_WORDS[i]} != -* && ${COMP_WORDS[1]} == run ]]; then
			echo "$i"
			return
		elif [[ $(_weft_argument "$1" "${COMP_WORDS[i]}") ]]; then
			[[ ${COMP_WORDS[i + 1]} != = ]] || ((i++))
			((i++))
		fi
	done
}

_weft() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword split help offers argument start
	_init_completion -s || return
	if ((cword == 1)); then
		offers="--help --version $("$1" --help | sed -n 's/^  \(\w\+\) .*/\1/p')"
	else
		help=$("$1" "${words[1]}" --help 2>/dev/null) || return
		start=$(_weft_command_index "$help")
		argument=$(_weft_argument "$help" "$prev")
		if [[ $start ]]; then
			_command_offset "$start"
			return
		elif [[ $argument == *\|* ]]; then
			offers=${argument//|/ }
		elif [[ $argument == PID ]]; then
			_pids
			return
		elif [[ ${words[1]} == trace && $cword == 2 && $cur != -* ]]; then
			offers=$(sed -n 's/^  \([a-z]\+\)  .*/\1/p' <<<"$help")
		elif [[ $argument == FILE || (-z $argument && $cur != -*) ]]; then
			_filedir
			return
		elif [[ -z $argument ]]; then
			offers=$(sed -n 's/^ *\(-., \)\?\(--[a-z-]\+\).*/\2/p' <<<"$help" | sort -u)
		fi
	fi
	mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$cur")
}

complete -F _weft weft
