run lambda { |request|
  next [200, {}, [`echo child`]] if request["PATH_INFO"] == "/exec"

  sleep 0.02 # as if it asked a database
  [200, { "Content-Type" => "text/plain" }, ["ok"]]
}
