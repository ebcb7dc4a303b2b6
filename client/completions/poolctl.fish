function __poolctl_candidates
    poolctl complete (commandline -opc)[2..] (commandline -ct | string collect -a) 2>/dev/null
end
complete -c poolctl -f -a '(__poolctl_candidates)'
complete -c poolctl -F -n 'not __poolctl_candidates | string length -q'
