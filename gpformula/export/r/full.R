full <- fit_model(full_model)
k <- full$p
term_price <- log(max(m, 1))
